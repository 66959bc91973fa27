import numpy as np
import pytest
from matplotlib.image import imread

import ascend3d
from ascend3d.cli import main


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def verdicts(output):
    rows = [[cell.strip() for cell in line.split("|")] for line in output.splitlines()]
    return {(row[1], row[3]): row[4] for row in rows if len(row) == 7 and "_" in row[1]}


def test_the_generated_street_goes_through_every_kernel(capsys):
    assert main(["demo"]) == 0
    expected = {
        "furthest_point_sample": "equal",
        "ball_query": "equal",
        "voxel_conv": "within tolerance",
    }
    assert verdicts(capsys.readouterr().out) == {
        (name, execution): verdict
        for name, verdict in expected.items()
        for execution in ("simulated ascend950", "CPU")
    }
    assert imread("ascend3d-output/demo.png")[..., :3].std() > 0.05


def test_a_mismatch_fails_and_a_missing_kernel_is_no_pass(capsys, monkeypatch):
    right = ascend3d.golden.ball_query
    monkeypatch.setattr(ascend3d.golden, "ball_query", lambda *arguments: right(*arguments) + 1)
    np.save("点云 1.npy", np.float32([[5e5, 4e6, 0], [np.nan, 0, 0], [5e5, 4e6, 0]]))
    assert main(["demo", "点云 1.npy", "--soc", "ascend910b"]) == 1
    found = verdicts(capsys.readouterr().out)
    assert found["ball_query", "simulated ascend910b"] == "MISMATCH"
    assert found["voxel_conv", "simulated ascend910b"] == "no kernel"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.npy"], "missing.npy"),
        (["nan.bin"], "columns"),
        (["nan.bin", "--columns", "5"], "nan.bin"),
        (["nan.bin", "--columns", "4"], "no point with finite coordinates"),
        (["--soc", "a100"], "soc must be"),
    ],
)
def test_bad_input_is_a_message(capsys, arguments, message):
    np.full(12, np.nan, np.float32).tofile("nan.bin")
    assert main(["demo", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_info_says_how_to_get_a_missing_compiler(capsys, monkeypatch):
    monkeypatch.setenv("ASCEND3D_CXX", "no-such-compiler")
    assert main(["info"]) == 0
    assert "install g++" in capsys.readouterr().out

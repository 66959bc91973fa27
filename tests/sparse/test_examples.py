import re
import runpy
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def run_example(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr()

    return run_example


def test_training_shows_a_bar_and_a_falling_loss(run):
    output = run("sparse_training.py", "--quick")
    losses = [float(loss) for loss in re.findall(r"epoch \d+: loss (\S+)", output.out)]
    assert losses[-1] < 0.3 * losses[0]
    assert "100%" in output.err


def test_second_on_a_generated_street(run):
    assert "(1, 256, 200, 176)" in run("second_backbone.py", "--quick").out


def test_second_on_a_real_scan(run, shared_data):
    output = run("second_backbone.py", shared_data / "scans" / "kitti_000001.bin").out
    assert "| 40000 " in output
    assert "(1, 256, 200, 176)" in output


def test_mesh_gives_a_picture(run, tmp_path):
    assert "4,608 triangles" in run("mesh_to_voxels.py", "--quick").out
    assert (imread(tmp_path / "voxels.png")[..., 0] < 0.8).mean() > 0.2


def test_mesh_reads_an_obj_as_windows_saves_it(run, tmp_path):
    lines = ["v 0 0 0", "v 1 0 0 # a corner", "", "v 1 1 0", "v 0 1E0 0", "f 1/1/1 2//2 -2 -1"]
    (tmp_path / "方.obj").write_text("\r\n".join(lines), "utf-8-sig")
    assert (
        "2 triangles touch 25 voxels" in run("mesh_to_voxels.py", "方.obj", "--resolution", 4).out
    )


@pytest.mark.parametrize("name", ["mesh_to_voxels.py", "second_backbone.py"])
def test_a_missing_file_is_a_message(run, name):
    with pytest.raises(SystemExit, match=r"error: .*absent"):
        run(name, "absent.ply")

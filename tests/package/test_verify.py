from xml.etree import ElementTree

import numpy as np
import pytest
import torch

import ascend3d
from ascend3d.cli import main
from ascend3d.testing import assert_matches_golden
from ascend3d.testing.comparison import compare, compare_outputs

BALLS = """
cases:
  - operator: BallQuery
    name: "my <scan> \\x01"
    shapes: [[2, 3, 300], [20, 2, 3]]
    attributes: {min_radius: 0, max_radius: 2e-1, sample_num: 8}
"""
CONV = """
  - operator: voxel_conv
    dtype: bfloat16
    shapes: [[1, 4, 6, 6], [8, 4, 3, 3]]
    attributes: {padding: [0, 1, 2, 3]}
"""


@pytest.fixture
def verify(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, cases=None):
        if cases is not None:
            (tmp_path / "cases.yaml").write_text(cases)
        status = main(["verify", *["cases.yaml"] * (cases is not None), *arguments])
        return status, "".join(capsys.readouterr())

    return run


def test_the_built_in_cases_pass_on_the_cpu(verify):
    status, output = verify()
    assert status == 0
    assert " 0 failed, 0 with no kernel" in output
    for operator in ascend3d.op_host.operators():
        assert f"passed    {operator.name}:" in output


def test_no_kernel_is_never_a_pass(verify):
    status, output = verify("--device", "ascend910b", "--junit", "report.xml", cases=BALLS + CONV)
    assert (status, output.splitlines()[-1]) == (
        0,
        "On ascend910b: 1 passed, 0 failed, 1 with no kernel",
    )
    ball, conv = ElementTree.parse("report.xml").getroot()
    assert ball.get("name").startswith("my <scan>")
    assert [len(ball), conv[0].tag] == [0, "skipped"]

    status, output = verify("--device", "ascend910b", "--op", "VoxelConv", cases=BALLS + CONV)
    assert status != 0
    assert "nothing ran" in output


def test_a_failure_is_located_saved_and_can_be_rerun(verify, monkeypatch):
    def off_by_one(*arguments, **keywords):
        indices = right(*arguments, **keywords)
        indices[3, 1, 2] += 1
        return indices

    right = ascend3d.golden.ball_query
    with monkeypatch.context() as patch:
        patch.setattr(ascend3d.golden, "ball_query", off_by_one)
        status, output = verify("--junit", "report.xml", cases=BALLS)
        assert status == 1
        assert "1 of 320 elements are wrong" in output
        assert "at (3, 1, 2)" in output
        assert ElementTree.parse("report.xml").find("testcase/failure") is not None
        saved = output.split("saved as ")[1].splitlines()[0]
        assert verify(saved, "--seed", "5")[1].splitlines()[0] == output.splitlines()[0]
    assert verify(saved)[0] == 0


@pytest.mark.parametrize(
    ("arguments", "cases", "message"),
    [
        (["missing.yaml"], None, "missing.yaml"),
        (["--device", "cuda"], None, "device must be cpu, npu or a chip"),
        (["--device", "ascend310b"], None, "310B"),
        (["--op", "Relu"], None, "operator must be"),
        (["--seed", "-1"], None, "--seed"),
        ([], "", "under the key 'cases'"),
        ([], "cases: []", "nothing ran"),
        ([], "cases: [3]", "case 1: a case must be a mapping"),
        ([], BALLS.replace("shapes", "shape"), "case 1: a key must be"),
        ([], BALLS.replace("300", "-1"), "a shape must be a list of sizes"),
        ([], BALLS.replace("300", "2000000000").replace("2, 3", "9999, 3"), "too large for memory"),
        ([], BALLS + CONV.replace("bfloat16", "int8"), "case 2: x must be float16"),
        ([], BALLS.replace(", sample_num: 8", ""), "needs the attribute sample_num"),
        ([], "cases: [{operator: BallQuery, files: [cases.yaml]}]", "not a whole .npy file"),
    ],
)
def test_bad_input_is_one_line_and_a_failure(verify, arguments, cases, message):
    status, output = verify(*arguments, cases=cases)
    assert status == 2
    assert message in output.splitlines()[-1]


@pytest.mark.parametrize(
    ("actual", "expected", "passed"),
    [
        (1 + 2**-8, 1, True),
        (1 + 2**-7, 1, False),
        (1002, 1000, True),
        (np.nan, 1, False),
        (1, np.nan, False),
        (np.nan, np.nan, True),
        (np.inf, 1e5, True),
        (np.inf, 6e4, False),
        (np.inf, -np.inf, False),
    ],
)
def test_the_float16_tolerance(actual, expected, passed):
    assert compare(torch.tensor([actual]).half(), np.float32([expected])).passed == passed


def test_the_assertion_can_fail():
    def ball_query(*arguments):
        return ascend3d.ball_query(*arguments)[:-1]

    with pytest.raises(AssertionError, match=r"the shape is \(1, 1, 2\), not \(2, 1, 2\)"):
        assert_matches_golden(ball_query, torch.rand(1, 3, 9), torch.rand(2, 1, 3), 0, 1, 2)


def test_the_plugin_runs_a_users_test_on_each_chip(pytester):
    pytester.makeconftest('pytest_plugins = ["ascend3d.testing.plugin"]')
    pytester.makepyfile("def test_chip(soc):\n    assert soc.startswith('ascend')")
    pytester.runpytest_inprocess().assert_outcomes(passed=5)
    pytester.runpytest_inprocess("--soc", "ascend950").assert_outcomes(passed=1)


@pytest.mark.parametrize(("soc", "other"), [("chosen", 1)])
def test_the_plugin_leaves_a_soc_that_a_tuple_of_names_chooses(soc, other):
    assert soc == "chosen"


def test_every_output_of_an_operator_is_compared():
    outputs = torch.zeros(3), torch.arange(3)
    assert compare_outputs(outputs, (np.zeros(3), np.arange(3))).passed
    assert compare_outputs(outputs, (np.zeros(3), np.zeros(3))).wrong == 2

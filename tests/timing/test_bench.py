"""`ascend3d bench`. Its device path runs here on CPU tensors, against a stand-in for the clock."""

import sys
from dataclasses import replace
from itertools import cycle
from types import SimpleNamespace

import pytest
import torch

from ascend3d.chips import find_chip
from ascend3d.cli import main
from ascend3d.testing import bench
from ascend3d.testing.execution import Execution
from ascend3d.testing.workloads import BallQueryWorkload, ConvWorkload


@pytest.fixture(autouse=True)
def small_workloads(monkeypatch):
    balls = BallQueryWorkload("tiny balls", "object", 1, 256, 16, 0.3, 8)
    monkeypatch.setattr(bench, "BALL_QUERY_WORKLOADS", [balls])
    monkeypatch.setattr(
        bench, "CONV_WORKLOADS", [ConvWorkload("map", (1, 16, 8, 8), (16, 16, 3, 3))]
    )


@pytest.fixture
def stand_in_device(monkeypatch):
    """A 910B4 whose events report 10, 500 and 20 microseconds in turn."""
    milliseconds = cycle([0.010, 0.5, 0.020])

    def event(enable_timing):
        assert enable_timing
        return SimpleNamespace(
            record=lambda: None, synchronize=lambda: None, elapsed_time=lambda _: next(milliseconds)
        )

    npu = SimpleNamespace(Event=event, device_count=lambda: 1, set_device=lambda index: None)
    monkeypatch.setitem(sys.modules, "torch_npu", SimpleNamespace(npu=npu))
    monkeypatch.setattr(Execution, "device", torch.device("cpu"))
    monkeypatch.setattr(
        bench, "device_chip", lambda: replace(find_chip("Ascend910B4"), l2_bytes=2**20)
    )


def table(output):
    lines = [line.strip("|").split("|") for line in output.splitlines() if line.startswith("|")]
    header, _, *rows = [[cell.strip() for cell in line] for line in lines]
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_a_chip_gives_estimates_only_and_says_where_it_has_no_kernel(capsys):
    assert main(["bench", "--device", "ascend910b"]) == 0
    output = capsys.readouterr().out
    balls, conv = table(output)
    assert 0 < float(balls["Estimated"]) < float(balls["Latencies doubled"])
    assert conv["Estimated"] == "no kernel"
    assert "Measured" not in output
    assert "uncalibrated" not in output


def test_a_device_gives_medians_beside_the_estimates(stand_in_device, capsys):
    assert main(["bench", "--device", "npu", "--repeats", "3"]) == 0
    output = capsys.readouterr().out
    balls, conv = table(output)
    assert balls["Measured"] == conv["Measured"] == conv["Built-in"] == "20.0"
    ratio = 20 / float(balls["Estimated"])
    assert float(balls["Measured / estimated"]) == pytest.approx(ratio, rel=0.03)
    assert (balls["Built-in"], conv["Built-in / measured"]) == ("-", "1.00")
    assert "uncalibrated" in output


def test_a_wrong_result_on_the_device_is_not_timed(stand_in_device, monkeypatch, capsys):
    right = bench.voxel_conv

    def wrong_in_half(x, weight, **options):
        return right(x, weight, **options) + (x.dtype == torch.float16)

    monkeypatch.setattr(bench, "voxel_conv", wrong_in_half)
    assert main(["bench", "--device", "npu", "--only", "VOXEL"]) == 1
    assert [row["Measured"] for row in table(capsys.readouterr().out)] == ["WRONG"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--device", "cpu"], "must be npu or a chip"),
        (["--device", "cuda"], "got 'cuda'"),
        (["--repeats", "0"], "at least 1"),
        (["--only", "nothing"], "ball_query: tiny balls"),
    ],
)
def test_bad_options_are_refused(options, message, capsys):
    assert main(["bench", *options]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.npu
def test_on_a_real_device(capsys):
    assert main(["bench", "--device", "npu"]) == 0
    assert all(float(row["Measured"]) > 0 for row in table(capsys.readouterr().out))

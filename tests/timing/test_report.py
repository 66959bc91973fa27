import json
from itertools import groupby, pairwise

import pytest

from ascend3d.chips import find_chip
from ascend3d.sim import report
from ascend3d.sim.report import Run
from ascend3d.sim.timing import model_for
from ascend3d.sim.timing.record import Pipe
from tests.timing.records import cores, load, signal, vector, wait

SITES = ["kernel.cpp:3", '核 "k".cpp:9']


def program(repeats):
    return [load(4096), signal(Pipe.MTE2), wait(Pipe.V, 1), vector("Sort", repeats, site=1)]


def run_of(chip, launches=1):
    run = Run(find_chip(chip))
    for _ in range(launches):
        run.add_launch("sort", cores(program(2000), program(1000)), SITES)
    return run


def test_a_launch_reports_its_slowest_core_its_limit_and_its_balance():
    (launch,) = run_of("ascend950").launches
    assert 32_000 < launch.cycles < launch.pessimistic_cycles < 34_000
    assert launch.limiting_pipe == "V"
    assert set(launch.pipe_share) == {"S", "V", "MTE2"}
    assert 0.95 < launch.pipe_share["V"] < 1
    assert launch.balance == pytest.approx(0.75, abs=0.01)
    assert launch.hot_spots[0][:2] == (SITES[1], "V")
    assert (launch.blocks, launch.instructions, launch.gm_bytes) == (2, 8, 4096)


def test_a_run_sums_its_launches_and_only_microseconds_include_their_overhead():
    run = run_of("ascend950", launches=3)
    assert run.cycles == 3 * run.launches[0].cycles
    assert run.microseconds - run.cycles / 1650 == pytest.approx(3 * 1.23, abs=0.01)
    for expected in "3 launches", "estimated", "limited by V", "balance 76%", SITES[1]:
        assert expected in str(run)


@pytest.mark.parametrize(
    ("blocks", "measured"), [(1, 1.22), (64, 2.17), (128, 3.14), (1024, 16.42)]
)
def test_launch_overhead_follows_the_vendors_empty_kernels(blocks, measured):
    launch = Run(find_chip("ascend950")).add_launch("empty", cores(*[[]] * blocks), [])
    assert launch.cycles == 0
    assert launch.microseconds == pytest.approx(measured, rel=0.05)
    assert "limited by S" in str(launch)


@pytest.mark.parametrize(
    ("chip", "calibrated"),
    [
        ("ascend950", True),
        ("ascend910b", True),
        ("ascend910_93", True),
        ("Ascend910B4", False),
        ("ascend310p", False),
        ("ascend910", False),
    ],
)
def test_uncalibrated_chips_are_marked_wherever_a_figure_appears(chip, calibrated, tmp_path):
    run = run_of(chip)
    run.save_trace(tmp_path / "trace.json")
    assert model_for(chip).calibrated == run.calibrated == run.launches[0].calibrated == calibrated
    for text in str(run), repr(run), str(run.launches[0]), (tmp_path / "trace.json").read_text():
        assert "estimated" in text
        assert ("uncalibrated" not in text) == calibrated


def read_slices(run, tmp_path):
    run.save_trace(tmp_path / "时间 线.json")
    events = json.loads((tmp_path / "时间 线.json").read_bytes())["traceEvents"]
    names = {event["args"]["name"] for event in events if event["ph"] == "M"}
    return [event for event in events if event["ph"] == "X"], names


def test_the_trace_has_a_track_for_each_pipe_whose_slices_do_not_overlap(tmp_path):
    run = run_of("ascend910b", launches=2)
    slices, names = read_slices(run, tmp_path)
    assert {"vector 0", "vector 1", "V", "MTE2", "S"} < names
    sorts = [event for event in slices if event["name"] == "Sort"]
    assert [event["args"]["source"] for event in sorts] == [SITES[1]] * 4
    assert max(e["ts"] + e["dur"] for e in sorts) == pytest.approx(run.microseconds, abs=0.001)
    for _, track in groupby(sorted(slices, key=lambda e: e["tid"]), key=lambda e: e["tid"]):
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-9 for a, b in pairwise(track))


def test_a_long_run_keeps_a_bounded_timeline_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_SPANS_PER_RUN", 10)
    run = run_of("ascend910b", launches=3)
    slices, _ = read_slices(run, tmp_path)
    assert len(slices) <= 10 + 3
    assert "sort (timeline cut short)" in {event["name"] for event in slices}
    assert run.launches[0] == run.launches[2]

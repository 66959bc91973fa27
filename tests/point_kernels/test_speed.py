"""The estimated speed that the kernels' designs are for, on generated scenes."""

import numpy as np
import pytest
import torch

import ascend3d
from ascend3d.sim.timing import model_for
from ascend3d.testing.workloads import BallQueryWorkload
from benchmarks.npu_ball_query import Case, compare

pytestmark = pytest.mark.parametrize("soc", ["ascend950", "ascend910b"])


def against_the_plain_scan(soc, scene, clouds, points, centres, radius, sample_num):
    workload = BallQueryWorkload("", scene, clouds, points, centres, radius, sample_num)
    return compare(Case(scene, *workload.inputs(), radius, sample_num), soc)


def test_the_filter_beats_even_an_ideal_scan(soc):
    result = against_the_plain_scan(soc, "street", 1, 20_000, 3000, 0.4, 24)
    assert result.ratio > 4
    assert result.doubled_ratio > 3
    assert result.cycles < result.ideal_cycles / 2


@pytest.mark.parametrize(("centres", "radius"), [(1, 0.5), (1, 1e3), (300, 1e3), (2000, 1e3)])
def test_it_keeps_up_where_a_filter_cannot_help(soc, centres, radius):
    assert against_the_plain_scan(soc, "street", 1, 20_000, centres, radius, 32).ratio > 0.9


def test_a_team_picks_faster_than_its_cores_can_meet(soc):
    points = torch.from_numpy(np.random.default_rng(0).random((1, 8000, 3), np.float32))
    with ascend3d.simulate(soc) as run:
        ascend3d.furthest_point_sample(points, 1000)
    assert run.cycles / 1000 < model_for(soc).sync_all

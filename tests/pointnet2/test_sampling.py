import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ascend3d
from ascend3d import golden, pointnet2
from ascend3d.ops.furthest_point_sample_with_dist import furthest_feature_sample, sample_by_steps
from ascend3d.testing import assert_matches_golden
from ascend3d.testing.cases import built_in_cases
from ascend3d.testing.scenes import street_scene
from tests.pointnet2.clouds import kinds, make, on_x_axis, seeds, sizes

NAN, INF = math.nan, math.inf

DEFINITION = [
    pytest.param([0, 1, 10, 4], [0, 2, 3, 1], id="farthest first"),
    pytest.param([0, -1, 1, -1], [0, 1, 2], id="the lowest index wins a tie"),
    pytest.param([0, 0, 1], [0, 2, 0], id="a cloud padded with copies"),
    pytest.param([3, 5], [0, 1, 0, 0, 0], id="more samples than points"),
    pytest.param([0, NAN, 1, INF, 3], [0, 4, 2, 0], id="NaN and Inf are never picked"),
    pytest.param([NAN, 1, 9, 2], [0, 1, 2, 3, 0], id="a NaN first point keeps none away"),
    pytest.param([NAN, NAN], [0, 0, 0], id="only NaN"),
    pytest.param([0, 2e30, -3e30, 1], [0, 1, 2, 3], id="distances that overflow tie"),
]


@pytest.mark.parametrize(("xs", "picks"), DEFINITION)
def test_definition(xs, picks):
    xyz = on_x_axis(*xs)
    assert golden.furthest_point_sample(xyz.numpy(), len(picks)).tolist() == [picks]
    assert pointnet2.furthest_point_sample(xyz, len(picks)).tolist() == [picks]


def test_definition_on_each_chip(soc):
    with ascend3d.simulate(soc) as run:
        for xs, picks in (case.values for case in DEFINITION):
            assert pointnet2.furthest_point_sample(on_x_axis(*xs), len(picks)).tolist() == [picks]
    assert len(run.launches) == len(DEFINITION)


def test_built_in_cases():
    rng = np.random.default_rng(0)
    for case in built_in_cases("furthest_point_sample", rng):
        assert_matches_golden(ascend3d.furthest_point_sample, *case.tensors(rng), **case.attributes)


@given(kinds, seeds, st.integers(1, 3), sizes, st.integers(0, 350))
def test_pruning_changes_no_pick(kind, seed, clouds, points, count):
    assert_matches_golden(ascend3d.furthest_point_sample, make(kind, seed, clouds, points), count)


def test_a_whole_scan_with_an_outlier():
    xyz = torch.from_numpy(street_scene())[None, :, :3]
    xyz[0, 77] = 1e9
    assert_matches_golden(ascend3d.furthest_point_sample, xyz, 200)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_dtypes_rank_as_float32(dtype):
    xyz = (make("normal", 0, 2, 500) * 300).to(dtype).requires_grad_()
    assert not assert_matches_golden(ascend3d.furthest_point_sample, xyz, 100).requires_grad


def test_a_count_gives_that_many_distinct_points():
    assert len(pointnet2.furthest_point_sample(make("normal", 0, 1, 732), 100).unique()) == 100


def test_four_million_points():
    xyz = torch.zeros(1, 4_000_001, 3)
    xyz[0, :, 0] = torch.arange(4_000_001)
    assert pointnet2.furthest_point_sample(xyz, 3).tolist() == [[0, 4_000_000, 2_000_000]]


@given(seeds, st.integers(1, 60), st.integers(1, 70))
def test_with_dist(seed, points, count):
    generator = torch.Generator().manual_seed(seed)
    distances = torch.randint(-1, 9, (2, points, points), generator=generator).float()
    distances[distances == 7], distances[distances == 8] = NAN, INF
    idx = assert_matches_golden(pointnet2.furthest_point_sample_with_dist, distances, count)
    assert torch.equal(sample_by_steps(distances, count, False), idx)


@given(st.sampled_from(["lattice", "not finite"]), seeds, st.integers(1, 60), st.integers(1, 70))
def test_features_that_are_coordinates_sample_as_coordinates(kind, seed, points, count):
    xyz = make(kind, seed, 2, points)
    expected = golden.furthest_point_sample(xyz.numpy(), count).tolist()
    assert furthest_feature_sample(xyz.mT, count).tolist() == expected
    assert sample_by_steps(xyz.mT, count, True).tolist() == expected


def test_points_sampler():
    torch.manual_seed(0)
    xyz, features = torch.randn(2, 90, 3), torch.randn(2, 5, 90)
    joint = torch.cat([xyz, features.mT], dim=2).double()

    def by_coordinates(start, stop, count):
        return golden.furthest_point_sample(xyz[:, start:stop].numpy(), count) + start

    def by_features(start, stop, count):
        distances = torch.cdist(joint[:, start:stop], joint[:, start:stop]).numpy()
        return golden.furthest_point_sample_with_dist(distances, count) + start

    sampler = pointnet2.PointsSampler([6, 4, 5], ["F-FPS", "FS", "D-FPS"], [30, 50, -1])
    expected = [
        by_features(0, 30, 6),
        by_features(30, 50, 4),
        by_coordinates(30, 50, 4),
        by_coordinates(50, 90, 5),
    ]
    np.testing.assert_array_equal(sampler(xyz, features), np.hstack(expected), strict=True)
    whole = pointnet2.PointsSampler([7], ["D-FPS"], [90])
    np.testing.assert_array_equal(whole(xyz, None), by_coordinates(0, 90, 7))


@pytest.mark.parametrize(("clouds", "points", "count"), [(0, 5, 3), (2, 5, 0), (2, 0, 0)])
def test_empty_results(clouds, points, count):
    for idx in (
        pointnet2.furthest_point_sample(torch.zeros(clouds, points, 3), count),
        pointnet2.furthest_point_sample_with_dist(torch.zeros(clouds, points, points), count),
    ):
        assert (idx.shape, idx.dtype) == ((clouds, count), torch.int32)

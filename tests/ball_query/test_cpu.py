import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend3d import ball_query, golden, read_points
from ascend3d.testing import assert_matches_golden


def on_x_axis(*xs):
    return torch.tensor([[x, 0.0, 0.0] for x in xs])


def query(points, centers, *attributes):
    return ball_query(points.T[None], centers[:, None], *attributes)[:, 0].tolist()


def test_hits_come_in_index_order_padded_with_the_first():
    points, origin = on_x_axis(0.9, 0.5, 0.1, 5), on_x_axis(0)
    assert query(points, origin, 0, 1, 2) == [[0, 1]]
    assert query(points, origin, 0, 1, 5) == [[0, 1, 2, 0, 0]]
    assert query(points, on_x_axis(5, 100), 0, 1, 2) == [[3, 3], [0, 0]]


def test_the_inner_radius_and_the_center_are_in_and_the_outer_is_out():
    assert query(on_x_axis(2, 0.5, 1, 0), on_x_axis(0), 1, 2, 3) == [[2, 3, 2]]


def test_mmcv_vectors(shared_data):
    for case in json.loads((shared_data / "vectors" / "ball_query.json").read_text())["cases"]:
        xyz, centers = (torch.tensor(case["inputs"][name]) for name in ("xyz", "new_xyz"))
        radii = [case["params"][name] for name in ("min_radius", "max_radius", "nsample")]
        arguments = xyz.transpose(1, 2), centers.transpose(0, 1), *radii
        indices = assert_matches_golden(ball_query, *arguments)
        assert indices.transpose(0, 1).tolist() == case["expected"]["idx"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_real_scans(shared_data, dtype):
    for path in sorted((shared_data / "scans").iterdir()):
        columns = {"kit": 4, "nus": 5}.get(path.name[:3])
        points = torch.from_numpy(read_points(path, columns)[:, :3]).to(dtype)
        centers = points[:: len(points) // 300]
        assert_matches_golden(ball_query, points.T[None], centers[:, None], 0.05, 0.4, 24)


@settings(max_examples=300)
@given(
    seed=st.integers(0, 2**32),
    clouds=st.integers(0, 3),
    points=st.sampled_from([0, 1, 15, 16, 17, 256, 257, 1100, 5000]),
    centers=st.sampled_from([0, 1, 48, 49, 130, 600]),
    sample_num=st.sampled_from([1, 3, 32, 300]),
    radii=st.sampled_from([(0, 1), (1, 3), (0.5, 0.6), (2.9, 3), (0, 1e-20), (0, 1e12)]),
    scale=st.sampled_from([1, 1, 1, 0.1, 1e-22, 1e-6, 1e19]),
    offset=st.sampled_from([0, 0, -1e4, 2**24]),
    dtype=st.sampled_from([torch.float32, torch.float32, torch.float16]),
)
def test_matches_golden(seed, clouds, points, centers, sample_num, radii, scale, offset, dtype):
    rng = np.random.default_rng(seed)

    def coordinates(*shape):
        values = rng.integers(-6, 7, shape) + rng.random(shape) * (rng.random(shape) < 0.2)
        values = (values + offset) * scale
        spoilt = rng.random(shape) < 0.01
        values[spoilt] = rng.choice([np.nan, np.inf, -np.inf, 3e38, -1e9], spoilt.sum())
        return torch.tensor(values).to(dtype)

    xyz = coordinates(clouds, points, 3).transpose(1, 2)
    center_xyz = coordinates(clouds, centers, 3).transpose(0, 1)
    inner, outer = (radius * scale for radius in radii)
    indices = assert_matches_golden(ball_query, xyz, center_xyz, inner, outer, sample_num)
    assert indices.dtype == torch.int32
    assert indices.is_contiguous()


def test_golden_agrees_with_a_kd_tree():
    from scipy.spatial import cKDTree

    points = np.random.default_rng(0).random((2000, 3), np.float32)
    balls = golden.ball_query(points.T[None], points[:50, None], 0, 0.1, 6)[:, 0]
    for ball, members in zip(
        balls, cKDTree(points).query_ball_point(points[:50], 0.1), strict=True
    ):
        assert np.unique(ball).tolist() == sorted(members)[:6]

"""FurthestPointSample's kernel against the golden model, index for index."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend3d.chips import CHIPS
from ascend3d.data import read_points
from ascend3d.op_host.native_tiling import plan
from tests.point_kernels.calls import ARCHITECTURES, SAMPLING, sampling, spoil


@pytest.mark.parametrize("soc", ARCHITECTURES)
@settings(max_examples=50)
@given(seed=st.integers(0, 2**32))
def test_matches_golden(soc, seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([1, 2, 63, 65, 300, 1000, 1000, 2049, 4500, 4500])
    shape = (rng.choice([1, 1, 2, 5]), size, 3)
    kind = rng.choice(["random", "few values", "lattice", "overflowing", "in order"])
    if kind in ("few values", "lattice"):  # ties everywhere, and soon only duplicates
        points = rng.integers(0, 3 if kind == "few values" else 12, shape).astype(np.float32)
    else:
        points = rng.random(shape, np.float32) * np.float32(3e38 if kind == "overflowing" else 1)
    if kind == "in order":
        points.sort(axis=1)
    spoil(rng, points, rng.choice([0, 0, 0.01, 0.5, 1]))
    picks = int(rng.choice([1, 2, 7, 40, 400, 400, 400]))
    sampling(points, picks, rng.choice([1, 2, 3, 7, 12, 12, 0, 0])).check(soc)


def test_a_real_scan(shared_data, soc):
    points = read_points(shared_data / "scans" / "nuscenes_lidar_top.pcd.bin", 5)[None, :, :3]
    sampling(points, 200).check(soc)


@pytest.mark.parametrize("soc", ARCHITECTURES)
@pytest.mark.parametrize(
    ("clouds", "cores", "picks"), [(1, 1, 100), (3, 4, 100), (2, 1, 3), (1, 32, 40)]
)
def test_slices_larger_than_ub(soc, clouds, cores, picks):
    size = 5000 * cores if cores > 4 else 17_001
    points = np.random.default_rng(0).integers(0, 30, (clouds, size, 3)).astype(np.float32)
    call = sampling(points, picks, cores)
    assert call.tiling(soc).workspace_bytes >= 16 * size
    call.check(soc)


@pytest.mark.parametrize("soc", ARCHITECTURES)
def test_more_picks_than_the_output_buffer(soc):
    sampling(np.random.default_rng(0).random((3, 700, 3), np.float32), 1021, cores=6).check(soc)


def test_a_cloud_beyond_the_limit_is_refused():
    problem = SAMPLING.resolve([(1, 2**30 + 1, 3)], ["float32"], {"num_points": 2})
    with pytest.raises(ValueError, match="N of points_xyz must be at most 1073741824"):
        plan(problem, CHIPS["ascend950"])

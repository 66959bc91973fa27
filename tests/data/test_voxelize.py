import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ascend3d import golden
from ascend3d.data import dynamic_voxelize, read_points, voxelize
from ascend3d.testing.scenes import street_scene

UNIT = [1, 1, 1], [0, 0, 0, 4, 4, 4]
PILLARS = [0.16, 0.16, 4], [0, -39.68, -3, 69.12, 39.68, 1]


def along_x(*xs):
    return np.array([[x, 0.5, 0.5] for x in xs], np.float32).reshape(-1, 3)


def assert_identical(actual, expected):
    for mine, theirs in zip(actual, expected, strict=True):
        assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
        assert mine.tobytes() == theirs.tobytes()


@given(
    seed=st.integers(0, 2**32 - 1),
    count=st.sampled_from([0, 1, 511, 512, 513, 2000]),
    columns=st.sampled_from([3, 4, 11]),
    size=st.tuples(*[st.sampled_from([0.05, 0.16, 0.32, 1.0, 4.0])] * 3),
    max_points=st.integers(1, 6),
    max_voxels=st.sampled_from([1, 7, 300, 2**31 - 1]),
)
def test_equals_the_golden_model(seed, count, columns, size, max_points, max_voxels):
    rng = np.random.default_rng(seed)
    limits = [-1.6, 0, -3, 2.4, 3.2, 1]
    points = rng.uniform(-3, 3, (count, columns)).astype(np.float32)
    on_faces = np.float32(limits[:3] + rng.integers(-1, 12, (count, 3)) * np.array(size))
    points[::2, :3] = on_faces[::2]
    odd = rng.random(points.shape) < 0.02
    points[odd] = rng.choice([np.nan, np.inf, -np.inf, 3e38, -0.0, -1e-45], odd.sum())
    arguments = points, size, limits
    assert_identical(
        voxelize(*arguments, max_points, max_voxels),
        golden.voxelize(*arguments, max_points, max_voxels),
    )
    assert_identical(dynamic_voxelize(*arguments), golden.dynamic_voxelize(*arguments))
    assert_identical(
        dynamic_voxelize(*arguments, max_voxels), golden.dynamic_voxelize(*arguments, max_voxels)
    )


def test_a_cloud_whose_table_outgrows_the_cache():
    points = np.random.default_rng(0).uniform(0, 4, (100_000, 3)).astype(np.float32)
    arguments = points, [0.05] * 3, UNIT[1], 2, 90_000
    assert_identical(voxelize(*arguments), golden.voxelize(*arguments))


def test_peers_vectors(shared_data):
    cases = json.loads((shared_data / "vectors" / "voxelize.json").read_text())["cases"]
    assert cases
    for case in cases:
        settings, expected = case["params"], case["expected"]
        voxels, coords, counts = voxelize(
            np.array(case["inputs"]["points"], np.float32),
            settings["voxel_size"],
            settings["point_cloud_range"],
            settings["max_num_points"],
            settings["max_voxels"],
        )
        assert coords.tolist() == expected["coors"]
        assert counts.tolist() == expected["num_points_per_voxel"]
        if "voxel_points" in expected:
            held = voxels[np.arange(voxels.shape[1]) < counts[:, None]]
            np.testing.assert_array_equal(held, np.float32(expected["voxel_points"]))


def test_a_range_that_ends_in_half_a_cell_is_rounded_up_as_in_spconv():
    _, coords, _ = voxelize(along_x(99.9), [0.32, 1, 1], [0, 0, 0, 100, 1, 1], 1, 1)
    assert coords.tolist() == [[0, 0, 312]]


def test_voxels_go_on_filling_at_the_limit():
    voxels, _, counts = voxelize(along_x(0.5, 1.5, 0.6), *UNIT, 5, 1)
    assert counts.tolist() == [2]
    np.testing.assert_array_equal(voxels[0, :2], along_x(0.5, 0.6))


def test_the_lower_bound_is_inside_and_the_upper_outside():
    voxels, coords, _ = voxelize(along_x(-0.5, 0, 3.5, 4, 9), *UNIT, 1, 9)
    assert coords.tolist() == [[0, 0, 0], [0, 0, 3]]
    assert voxels[:, 0, 0].tolist() == [0, 3.5]


def test_a_frame_outside_the_range_has_no_voxels():
    shapes = [part.shape for part in voxelize(along_x(9, 10), *UNIT, 5, 9)]
    assert shapes == [(0, 5, 3), (0, 3), (0,)]


def test_memory_follows_the_points():
    points = np.random.default_rng(0).uniform(-1000, 1000, (1000, 3)).astype(np.float32)
    arguments = points, [0.001] * 3, [-1000] * 3 + [1000] * 3, 2, 2**31 - 1
    assert_identical(voxelize(*arguments), golden.voxelize(*arguments))
    tracemalloc.start()
    with ThreadPoolExecutor(1) as fresh_thread:
        fresh_thread.submit(voxelize, *arguments).result()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000


def test_any_layout_and_float_type_gives_the_float32_result(tmp_path):
    points = street_scene(beams=8).astype(np.float16).astype(np.float32)
    expected = golden.voxelize(points, *PILLARS, 4, 500)
    np.save(tmp_path / "scan.npy", points)
    for other in (
        read_points(tmp_path / "scan.npy"),
        np.asfortranarray(points),
        points.astype(np.float64),
        points.astype(">f4"),
        np.load(tmp_path / "scan.npy", mmap_mode="r"),
    ):
        assert_identical(voxelize(other, *PILLARS, 4, 500), expected)
    tensor = torch.from_numpy(points).half().requires_grad_()
    results = voxelize(tensor, *map(torch.tensor, PILLARS), 4, 500)
    assert_identical([result.numpy() for result in results], expected)


def test_threads_and_later_calls_leave_results_alone():
    scans = [street_scene(seed, beams=4 + seed) for seed in range(4)]
    expected = [golden.voxelize(scan, *PILLARS, 4, 900) for scan in scans]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda scan: voxelize(scan, *PILLARS, 4, 900), scans * 10))
    for result, reference in zip(results, expected * 10, strict=True):
        assert_identical(result, reference)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("points", np.zeros((4, 2), np.float32), ValueError),
        ("points", np.zeros((4, 3), np.int32), TypeError),
        ("points", [[0.0, 0.0, 0.0]], TypeError),
        ("voxel_size", [1, 1], ValueError),
        ("voxel_size", [1, 0, 1], ValueError),
        ("voxel_size", [1, np.nan, 1], ValueError),
        ("voxel_size", [1, 1, 9], ValueError),
        ("voxel_size", [1e-8] * 3, ValueError),
        ("voxel_size", "1 1 1", TypeError),
        ("point_cloud_range", [0, 4, 0, 4, 0, 4], ValueError),
        ("max_points_per_voxel", 0, ValueError),
        ("max_voxels", -1, ValueError),
        ("max_voxels", 2.5, TypeError),
    ],
)
def test_errors_name_the_argument(name, value, error):
    arguments = {"points": along_x(1), "voxel_size": UNIT[0], "point_cloud_range": UNIT[1]}
    arguments |= {"max_points_per_voxel": 1, "max_voxels": 1, name: value}
    with pytest.raises(error, match=name):
        voxelize(**arguments)

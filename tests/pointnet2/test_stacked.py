"""Stacked clouds give what each cloud gives alone."""

from itertools import accumulate

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ascend3d
from ascend3d import golden, pointnet2
from ascend3d.ops import stacked
from tests.pointnet2.clouds import make, on_x_axis, seeds

cloud_sizes = st.lists(st.tuples(st.integers(0, 70), st.integers(0, 9)), min_size=1, max_size=6)


class Stack:
    def __init__(self, seed, sizes):
        self.sizes, self.center_sizes = map(list, zip(*sizes, strict=True))
        self.xyz = make("lattice", seed, sum(self.sizes))
        self.centers = make("lattice", seed + 1, sum(self.center_sizes))
        self.offsets = {
            "offset": torch.tensor(self.sizes).cumsum(0),
            "new_offset": torch.tensor(self.center_sizes).cumsum(0).int(),
        }

    def clouds(self):
        """Each cloud's first row, points and centres."""
        parts = self.xyz.split(self.sizes), self.centers.split(self.center_sizes)
        for start, xyz, centers in zip([0, *accumulate(self.sizes)], *parts, strict=False):
            yield start, xyz.numpy(), centers.numpy()


def check_ball_query(stack):
    local, rows = [], []
    for start, xyz, centers in stack.clouds():
        for center in centers:
            d2 = ((xyz - center) ** 2).sum(1)
            hits = np.flatnonzero((d2 == 0) | ((d2 >= 2.25) & (d2 < 4))).tolist()
            ball = (hits + hits[:1] * 3)[:3]
            local.append(ball or [-1, 0, 0])
            rows.append([start + each for each in ball] or [-1, -1, -1])
    arguments = 1.5, 2, 3, stack.xyz, stack.centers
    idx = pointnet2.ball_query(*arguments, torch.tensor(stack.sizes), stack.center_sizes)
    assert (idx.tolist(), idx.dtype, idx.shape[1]) == (local, torch.int32, 3)
    idx = pointnet2.ball_query(*arguments, **stack.offsets)
    assert (idx.tolist(), idx.dtype) == (rows, torch.int32)


def check_sampling(stack):
    expected = [
        start + pick
        for start, xyz, centers in stack.clouds()
        for pick in golden.furthest_point_sample(xyz[None], len(centers))[0]
    ]
    idx = pointnet2.furthest_point_sample(stack.xyz, **stack.offsets)
    assert (idx.tolist(), idx.dtype) == (expected, torch.int32)
    by_counts = pointnet2.stack_furthest_point_sample(stack.xyz, stack.sizes, stack.center_sizes)
    assert torch.equal(by_counts, idx)


@given(seeds, cloud_sizes)
def test_ball_query(seed, sizes):
    check_ball_query(Stack(seed, sizes))


@given(seeds, cloud_sizes)
def test_sampling(seed, sizes):
    check_sampling(Stack(seed, [(size, count if size else 0) for size, count in sizes]))


def test_stacks_run_the_dense_kernels(soc):
    stack = Stack(0, [(40, 5), (0, 0), (3, 4), (60, 7)])
    for check in (check_ball_query, check_sampling):
        with ascend3d.simulate(soc) as run:
            check(stack)
        assert len(run.launches) == 2 * 2  # two calls, on two batches of similar clouds


@given(seeds, cloud_sizes)
def test_neighbors(seed, sizes):
    stack = Stack(seed, sizes)
    rows, distances = [], []
    for start, xyz, centers in stack.clouds():
        found, local = golden.three_nn(centers[None], xyz[None])
        rows += np.where(np.isinf(found), -1, start + local)[0].tolist()
        distances += found[0].tolist()
    assert pointnet2.knn(3, stack.xyz, stack.centers, **stack.offsets).tolist() == rows
    found, idx = pointnet2.three_nn(stack.centers, stack.xyz, stack.center_sizes, stack.sizes)
    assert (idx.tolist(), idx.dtype) == (rows, torch.int32)
    np.testing.assert_allclose(found.flatten(), np.ravel(distances), rtol=1e-6)


def test_no_neighbor_comes_from_another_cloud():
    idx = pointnet2.knn(3, on_x_axis(0, 1, 2, 3, 4, 0, 1)[0], offset=[5, 7])
    assert idx[4:].tolist() == [[4, 3, 2], [5, 6, -1], [6, 5, -1]]


def test_one_count_for_every_cloud():
    xyz = on_x_axis(0, 1, 5, 0, 9)[0]
    assert pointnet2.furthest_point_sample(xyz, 2, offset=[3, 5]).tolist() == [0, 2, 3, 4]


def test_small_clouds_are_not_padded_to_a_large_one(monkeypatch):
    padded = []

    def sample(xyz, count):
        padded.append(xyz[:, :, 0].numel())
        return ascend3d.furthest_point_sample(xyz, count)

    monkeypatch.setattr(stacked, "furthest_point_sample", sample)
    sizes = [5000, *range(1, 200)]
    pointnet2.stack_furthest_point_sample(make("normal", 0, sum(sizes)), sizes, 1)
    assert sum(sizes) < sum(padded) < 2 * sum(sizes)


def test_offsets_are_running_sums():
    xyz = make("normal", 0, 512)
    assert pointnet2.knn(1, xyz, offset=torch.tensor([128, 256, 384, 512])).shape == (512, 1)
    with pytest.raises(ValueError, match="last offset must equal the number of points, 512"):
        pointnet2.knn(1, xyz, offset=torch.tensor([128, 128, 128, 128]))


def test_stacks_work_inside_a_compiled_function():
    def group(xyz, counts):
        idx = pointnet2.ball_query(0, 2, 4, xyz, xyz, counts, counts)
        return pointnet2.grouping_operation(xyz, idx, counts, counts)

    compiled = torch.compile(group, backend="eager")
    for counts in ([5, 9], [3, 4, 20]):
        arguments = make("lattice", 0, sum(counts)), torch.tensor(counts)
        assert torch.equal(compiled(*arguments), group(*arguments))


def test_nothing_but_the_sizes_is_read_on_the_host():
    xyz, offsets = (
        torch.empty(30, 3, device="meta"),
        {"offset": [9, 20, 30], "new_offset": [2, 5, 8]},
    )
    centers = xyz[pointnet2.furthest_point_sample(xyz, **offsets)]
    for idx in (
        pointnet2.ball_query(0, 1, 4, xyz, centers, **offsets),
        pointnet2.knn(4, xyz, centers, **offsets),
    ):
        grouped = pointnet2.grouping_operation(xyz, idx)
        assert (grouped.shape, grouped.device) == ((8, 3, 4), xyz.device)


def test_a_devices_finite_padding_gives_the_same_results(monkeypatch):
    xyz, offset = make("lattice", 0, 18), [5, 11, 18]

    def search():
        ends = {"offset": offset, "new_offset": offset}
        return pointnet2.ball_query(0, 1e30, 9, xyz, xyz, **ends), pointnet2.knn(9, xyz, **ends)

    expected, far = search(), stacked._nowhere(xyz.to("meta"))
    assert far < float("inf")
    monkeypatch.setattr(stacked, "_nowhere", lambda _: far)
    torch.testing.assert_close(search(), expected)

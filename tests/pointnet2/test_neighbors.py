import math
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from torch.utils._python_dispatch import TorchDispatchMode

from ascend3d import golden, pointnet2
from ascend3d.ops import knn as knn_operator
from ascend3d.testing import assert_matches_golden
from tests.pointnet2.clouds import kinds, make, on_x_axis, seeds, sizes

# Either side of each way of ranking, and of a power of two.
neighbor_counts = st.sampled_from([1, 3, 4, 5, 16, 40, 41, 64, 65, 300])


@given(kinds, seeds, st.integers(1, 3), sizes, st.integers(1, 50), neighbor_counts)
def test_both_searches_equal_the_golden_model(kind, seed, clouds, points, centers, k):
    xyz, center_xyz = make(kind, seed, clouds, points), make(kind, seed + 1, clouds, centers)
    idx = assert_matches_golden(pointnet2.knn, k, xyz, center_xyz)
    d2, built_in = knn_operator.search_in_blocks(xyz, center_xyz, k)
    assert torch.equal(built_in.mT, idx)
    assert torch.equal(d2, knn_operator.nearest_neighbors(xyz, center_xyz, k)[0])


@given(kinds, seeds, st.integers(0, 40), st.integers(0, 300))
def test_three_nn(kind, seed, sources, targets):
    target, source = make(kind, seed, 2, targets), make(kind, seed + 1, 2, sources)
    assert_matches_golden(pointnet2.three_nn, target, source)


def test_definition():
    xyz, origin = on_x_axis(2, math.nan, -1, 1), on_x_axis(0)
    for search in (pointnet2.knn, golden.knn):
        given = (xyz, origin) if search is pointnet2.knn else (xyz.numpy(), origin.numpy())
        assert search(5, *given).flatten().tolist() == [2, 3, 0, 0, 0]
    distances, idx = pointnet2.three_nn(origin, on_x_axis(3, -2))
    assert (distances.tolist(), idx.tolist()) == ([[[2, 3, math.inf]]], [[[1, 0, 0]]])


def test_many_centers_on_several_threads_agree_with_scipy():
    xyz = make("normal", 0, 1, 9000)
    idx = pointnet2.knn(8, xyz)[0].T
    assert idx[:, 0].tolist() == list(range(9000))
    distances = (xyz[0, idx] - xyz[0, :, None]).norm(dim=2)
    np.testing.assert_allclose(distances, cKDTree(xyz[0]).query(xyz[0], 8)[0], rtol=1e-5)


def test_a_cloud_of_copies_is_not_searched_copy_by_copy():
    """Comparing every pair would take hours."""
    idx = pointnet2.knn(2, torch.zeros(1, 1_000_000, 3))
    assert (idx == torch.tensor([[0], [1]])).all()


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **(keywords or {}))
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.numel())
        return result


def test_blocks_join_up(monkeypatch):
    monkeypatch.setattr(knn_operator, "_BLOCK_DISTANCES", 1000)
    xyz, centers = make("lattice", 0, 2, 100), make("lattice", 1, 2, 37)
    idx = knn_operator.search_in_blocks(xyz, centers, 5)[1]
    assert torch.equal(idx.mT, pointnet2.knn(5, xyz, centers))


def test_a_device_search_reads_nothing_back_and_holds_no_matrix():
    xyz = torch.empty(2, 20_000, 3, device="meta")
    with LargestTensor() as largest:
        idx = pointnet2.knn(16, xyz)
    assert (idx.shape, idx.dtype, idx.device) == ((2, 16, 20_000), torch.int32, xyz.device)
    assert largest.size < 2 * 20_000**2 / 40


def test_topk_may_order_ties_as_it_likes(monkeypatch):
    def last_first(values, k, largest):
        ordered, places = values.flip(-1).sort(stable=True, descending=largest)
        return torch.return_types.topk((ordered[..., :k], values.shape[-1] - 1 - places[..., :k]))

    monkeypatch.setattr(torch.Tensor, "topk", last_first)
    xyz = make("lattice", 0, 2, 200)
    idx = knn_operator.search_in_blocks(xyz, xyz, 20)[1]
    np.testing.assert_array_equal(idx.mT, golden.knn(20, xyz.numpy()))


@pytest.mark.parametrize(("clouds", "points", "centers"), [(0, 4, 2), (2, 0, 3), (2, 4, 0)])
def test_empty_inputs(clouds, points, centers):
    xyz, center_xyz = torch.ones(clouds, points, 3), torch.ones(clouds, centers, 3)
    idx = assert_matches_golden(pointnet2.knn, 2, xyz, center_xyz)
    assert torch.equal(knn_operator.search_in_blocks(xyz, center_xyz, 2)[1].mT, idx)


def sample_and_search(seed):
    xyz = make("normal", seed, 2, 3000)
    return pointnet2.furthest_point_sample(xyz, 50).tolist(), pointnet2.knn(2, xyz).tolist()


def test_threads_and_forked_workers():
    expected = [sample_and_search(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(sample_and_search, range(4))) == expected
    # A DataLoader's worker, too, has one thread: PyTorch's own operators hang in a fork otherwise.
    with multiprocessing.get_context("fork").Pool(1, torch.set_num_threads, [1]) as worker:
        assert worker.map(sample_and_search, range(4)) == expected

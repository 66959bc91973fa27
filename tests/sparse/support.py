"""Random sparse tensors, and dense references for them."""

import contextlib

import torch
import torch.nn.functional as F

import ascend3d.sparse as fvdb
from ascend3d.sparse import JaggedTensor, VDBTensor


def random_tensor(counts=(150, 0, 60), channels=3, reach=7, dtype=torch.float64, seed=0):
    generator = torch.Generator().manual_seed(seed)
    ijk = [torch.randint(-reach, reach, (count, 3), generator=generator) for count in counts]
    grid = fvdb.sparse_grid_from_ijk(JaggedTensor(ijk))
    features = torch.randn(grid.total_voxels, channels, generator=generator, dtype=torch.float64)
    return VDBTensor(grid, features.to(dtype))


def voxel_set(grid):
    return {(b, *ijk) for b, ijk in zip(grid.jidx.tolist(), grid.ijk.jdata.tolist(), strict=True)}


def cells(grid, origin):
    """Indices into a channels-first dense batch whose first cell is voxel `origin`."""
    return (grid.jidx.long(), slice(None), *(grid.ijk.jdata - torch.tensor(origin)).long().T)


def densify(grid, features, origin, shape):
    dense = features.new_zeros(len(grid), features.shape[1], *shape)
    dense[cells(grid, origin)] = features
    return dense


def dense_convolution(layer, grid, features, weight, bias, half=12):
    """The layer as PyTorch's dense one. Returns the map, and the voxel of its first cell."""
    padding = [(size - 1) // 2 for size in layer.kernel_size]
    fine_origin = [-half * stride for stride in layer.stride]
    if layer.transposed:
        dense = densify(grid, features, [-half] * 3, [2 * half] * 3)
        return F.conv_transpose3d(dense, weight, bias, layer.stride, padding), fine_origin
    dense = densify(grid, features, fine_origin, [2 * half * stride for stride in layer.stride])
    return F.conv3d(dense, weight, bias, layer.stride, padding), [-half] * 3


@contextlib.contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)

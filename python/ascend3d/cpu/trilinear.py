"""Trilinear interpolation in an index tree, and its adjoint.

Neither holds the eight weighted rows of each point, which is what PyTorch's operators would do.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ascend3d.cpu.index_tree import (
    IndexTree,
    find_leaf,
    find_node,
    place_in_leaf,
    read_voxel,
    row_in_leaf,
)
from ascend3d.cpu.parallel import kernel, parallel_for

_POINTS_PER_THREAD = 2048


def corners_around(
    tree: IndexTree, voxels: np.ndarray, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows, or -1, and the weights of the voxels around (N, 3) grid positions, both (N, 8).

    `voxels` is int32 (N, 4): each position's grid and lowest corner.
    """
    rows = np.empty((len(voxels), 8), np.int32)
    weights = np.empty((len(voxels), 8), positions.dtype)
    arguments = rows, weights, voxels, np.ascontiguousarray(positions), *tree
    parallel_for(_find_corners, len(voxels), *arguments, grain=_POINTS_PER_THREAD)
    return rows, weights


class Interpolate(torch.autograd.Function):
    """(voxels, C) to (points, C) by the arrays of `corners_around`, or with `splat` the reverse.

    `values` is float32 or float64, and `count` is the number of rows to return.
    """

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, rows: np.ndarray, weights: np.ndarray, count: int, splat: bool
    ) -> Tensor:
        ctx.adjoint = rows, weights, len(values), not splat
        source = np.ascontiguousarray(values.numpy(force=True))
        target = np.zeros((count, source.shape[1]), source.dtype)
        arguments = target, source, rows, weights.astype(source.dtype, copy=False), splat
        if splat:  # Points share voxels, so on one thread.
            _accumulate(0, len(rows), *arguments)
        else:
            parallel_for(_accumulate, len(rows), *arguments, grain=_POINTS_PER_THREAD)
        return torch.from_numpy(target)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return Interpolate.apply(gradient, *ctx.adjoint), None, None, None, None


@kernel
def _find_corners(
    lo: int,
    hi: int,
    rows: np.ndarray,
    weights: np.ndarray,
    voxels: np.ndarray,
    positions: np.ndarray,
    slots: np.ndarray,
    keys: np.ndarray,
    nodes: np.ndarray,
    twigs: np.ndarray,
    leaves: np.ndarray,
) -> None:
    for at in range(lo, hi):
        grid, i, j, k = read_voxel(voxels, at)
        u, v, w = positions[at, 0] - i, positions[at, 1] - j, positions[at, 2] - k
        home = find_leaf(nodes, twigs, find_node(slots, keys, grid, i, j, k), i, j, k)
        for corner in range(8):
            di, dj, dk = corner >> 2, corner >> 1 & 1, corner & 1
            x, y, z, leaf = i + di, j + dj, k + dk, home
            if ((x ^ i) | (y ^ j) | (z ^ k)) >> 3:
                leaf = find_leaf(nodes, twigs, find_node(slots, keys, grid, x, y, z), x, y, z)
            rows[at, corner] = row_in_leaf(leaves, leaf, place_in_leaf(x, y, z))
            weights[at, corner] = (u if di else 1 - u) * (v if dj else 1 - v) * (w if dk else 1 - w)


@kernel(_nrt=False)
def _accumulate(
    lo: int,
    hi: int,
    target: np.ndarray,
    source: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    splat: bool,
) -> None:
    for point in range(lo, hi):
        for corner in range(8):
            voxel, weight = np.int64(rows[point, corner]), weights[point, corner]
            if voxel >= 0:
                total = target[np.uint64(voxel if splat else point)]
                term = source[np.uint64(point if splat else voxel)]
                for channel in range(len(total)):
                    total[channel] += weight * term[channel]

"""Exact nearest neighbours by a nearest-box-first walk of a box tree."""

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from ascend3d.cpu.box_tree import (
    INFINITY,
    NO_POINT,
    BoxTree,
    build_tree,
    distances_to_boxes,
    distances_to_points,
    is_finite,
)
from ascend3d.cpu.lanes import (
    WIDTH,
    lane_numbers,
    load,
    maximum,
    minimum,
    ordinal,
    shift_in,
    smallest,
    store,
    to_bits,
    where,
)
from ascend3d.cpu.parallel import kernel, parallel_for, thread_count

# A candidate is `bits of d2 << 32 | row`, so one comparison ranks by distance, then by row.
# This one, infinity and row 0, fills spare slots, and no candidate at infinity gets before it.
_NO_NEIGHBOUR = 0x7F800000 << 32
_MAX_DEPTH = 16
_QUERIES_PER_THREAD = 512


def knn(xyz: Tensor, center_xyz: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """(B, N, 3) and (B, M, 3) float32 to squared distances and int32 indices, both (B, M, k)."""
    points = np.ascontiguousarray(xyz.numpy(force=True))
    centers = np.ascontiguousarray(center_xyz.numpy(force=True))
    clouds, queries, _ = centers.shape
    d2 = np.empty((clouds, queries, k), np.float32)
    idx = np.empty(d2.shape, np.int32)
    bits = d2.view(np.int32)
    if clouds >= thread_count() or queries <= _QUERIES_PER_THREAD:
        grain = _QUERIES_PER_THREAD // (queries + points.shape[1] // 8 + 1)
        parallel_for(_search_clouds, clouds, points, centers, bits, idx, grain=grain)
    else:
        for b in range(clouds):
            work = build_tree(points[b]), centers[b], bits[b], idx[b]
            parallel_for(_search, queries, *work, grain=_QUERIES_PER_THREAD)
    return torch.from_numpy(d2), torch.from_numpy(idx)


@kernel
def _search_clouds(
    lo: int, hi: int, xyz: np.ndarray, centers: np.ndarray, d2_bits: np.ndarray, idx: np.ndarray
) -> None:
    for b in range(lo, hi):
        _search(np.int64(0), centers.shape[1], build_tree(xyz[b]), centers[b], d2_bits[b], idx[b])


@kernel
def _search(
    lo: int, hi: int, tree: BoxTree, centers: np.ndarray, d2_bits: np.ndarray, idx: np.ndarray
) -> None:
    points, boxes, first_child, index, slot = tree
    leaves, root, k = len(points), len(slot) - 1, idx.shape[1]
    lanes = lane_numbers()
    best = np.empty(k + WIDTH, np.int64)
    path = np.empty(_MAX_DEPTH, np.int64)
    unvisited = np.empty(_MAX_DEPTH * WIDTH, np.int32)  # per depth, the distances to the children
    leaf_bits = np.empty(WIDTH, np.int32)

    for query in range(lo, hi):
        x, y, z = centers[query, 0], centers[query, 1], centers[query, 2]
        for start in range(0, k, WIDTH):
            store(best, start, _NO_NEIGHBOUR)
        worst = _NO_NEIGHBOUR
        depth = 0 if is_finite(x, y, z) else -1
        item = path[0] = root
        bounds = ordinal(distances_to_boxes(boxes, root - leaves, x, y, z))
        while depth >= 0:
            useful = _before(bounds, load(index, item * WIDTH), worst)
            if not to_bits(useful):
                depth -= 1
                item, bounds = path[depth], load(unvisited, max(depth, 0) * WIDTH)
                continue
            lane = smallest(where(useful, bounds & -WIDTH | lanes, NO_POINT)) & (WIDTH - 1)
            bounds = where(lanes != lane, bounds, NO_POINT)
            child = first_child[item - leaves] + lane
            if child >= leaves:
                store(unvisited, depth * WIDTH, bounds)
                depth += 1
                item = path[depth] = child
                bounds = ordinal(distances_to_boxes(boxes, child - leaves, x, y, z))
                continue
            distances = ordinal(distances_to_points(points, child, x, y, z))
            store(leaf_bits, 0, distances)
            closer = to_bits(_before(distances, load(index, child * WIDTH), worst))
            while closer:
                member = np.uint64(trailing_zeros(closer))
                _insert(best, k, np.int64(leaf_bits[member]) << 32 | index[child, member])
                closer &= closer - 1
            worst = best[k - 1]
        for i in range(k):
            d2_bits[query, i], idx[query, i] = best[i] >> 32, best[i]


@kernel
def _before(distances, rows, candidate):
    distance, row = np.int32(candidate >> 32), np.int32(candidate)
    return (distances < distance) | ((distances == distance) & (rows < row))


@kernel(inline="always")
def _insert(best: np.ndarray, k: int, candidate: int) -> None:
    """Put a candidate in its place in the sorted list, without a branch on its value."""
    earlier = load(best, 0) & 0
    for start in range(0, k, WIDTH):
        block = load(best, start)
        store(best, start, minimum(block, maximum(shift_in(earlier, block), candidate)))
        earlier = block

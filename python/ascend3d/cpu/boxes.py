"""Box operators on the CPU. Boxes come checked, as float64 rows of seven."""

import numpy as np

from ascend3d.cpu.box_geometry import (
    HALF_Z,
    Z,
    area,
    contains,
    may_overlap,
    over_union,
    overlap,
    prepare,
)
from ascend3d.cpu.box_grid import BoxGrid, cell_at, empty_grid, footprint, full_grid, insert, wrap
from ascend3d.cpu.parallel import kernel, parallel_for

OVERLAP_BEV, IOU_BEV, IOU_3D = range(3)

_PAIRS_PER_THREAD = 50_000
_POINTS_PER_THREAD = 10_000


def measure_pairs(a: np.ndarray, b: np.ndarray, measure: int, aligned: bool) -> np.ndarray:
    """One of the three measures for every pair, or for row i of `a` with row i of `b`."""
    result = np.zeros((len(a), 1 if aligned else len(b)), np.float32)
    grain = _PAIRS_PER_THREAD // max(result.shape[1], 50)
    parallel_for(_measure_rows, len(a), a, prepare(b), measure, aligned, result, grain=grain)
    return result[:, 0] if aligned else result


@kernel
def _measure_rows(
    lo: int, hi: int, rows: np.ndarray, b: np.ndarray, measure: int, aligned: bool, out: np.ndarray
) -> None:
    a = prepare(rows[lo:hi])
    for i in range(hi - lo):
        first = lo + i if aligned else 0
        for j in range(first, first + out.shape[1]):
            if not may_overlap(a, i, b, j):
                continue
            shared, size_a, size_b = overlap(a, i, b, j), area(a, i), area(b, j)
            if measure == IOU_3D:
                half_a, half_b = a[i, HALF_Z], b[j, HALF_Z]
                height = min(half_a + half_b - abs(a[i, Z] - b[j, Z]), 2 * min(half_a, half_b))
                shared *= max(height, 0.0)
                size_a, size_b = size_a * 2 * half_a, size_b * 2 * half_b
            value = shared if measure == OVERLAP_BEV else over_union(shared, size_a, size_b)
            out[lo + i, j - first] = value


@kernel
def survivors(ranked: np.ndarray, threshold: float) -> np.ndarray:
    """Which of the boxes, best first, greedy suppression keeps. Only kept ones enter the grid."""
    boxes = prepare(ranked)
    grid = empty_grid(boxes)
    kept = np.zeros(len(boxes), np.bool_)
    last_met = np.full(len(boxes), -1)
    for i in range(len(boxes)):
        if not _is_suppressed(grid, boxes, i, np.float32(threshold), last_met):
            kept[i] = True
            insert(grid, boxes, i)
    return kept


@kernel
def _is_suppressed(
    grid: BoxGrid, boxes: np.ndarray, i: int, threshold: float, last_met: np.ndarray
) -> bool:
    columns, rows = footprint(grid.scale, grid.side, boxes, i)
    for column in columns:
        for row in rows:
            cell = wrap(grid.side, column, row)
            for slot in range(grid.starts[cell], grid.ends[cell]):
                j = grid.members[slot]
                if last_met[j] != i and may_overlap(boxes, j, boxes, i):
                    last_met[j] = i
                    shared = overlap(boxes, j, boxes, i)
                    if over_union(shared, area(boxes, j), area(boxes, i)) > threshold:
                        return True
    return False


def first_boxes(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """For (B, N, 3) points, the first of their cloud's boxes that holds each, or -1."""
    result = np.empty(points.shape[:2], np.int32)
    for cloud, rows, found in zip(points, boxes, result, strict=True):
        table = prepare(rows)
        arguments = cloud, table, full_grid(table), found
        parallel_for(_first_boxes, len(cloud), *arguments, grain=_POINTS_PER_THREAD)
    return result


@kernel
def _first_boxes(
    lo: int, hi: int, points: np.ndarray, boxes: np.ndarray, grid: BoxGrid, found: np.ndarray
) -> None:
    for point in range(lo, hi):
        x, y, z = points[point, 0], points[point, 1], points[point, 2]
        cell = cell_at(grid.scale, grid.side, x, y)
        found[point] = -1
        for slot in range(grid.starts[cell], grid.ends[cell]):
            if contains(boxes, grid.members[slot], x, y, z):
                found[point] = grid.members[slot]
                break


def first_points(points: np.ndarray, boxes: np.ndarray, samples: int) -> np.ndarray:
    """For (B, T, 7) boxes, the first points in each, repeated to fill `samples`; -1 for none."""
    result = np.empty((*boxes.shape[:2], samples), np.int64)
    parallel_for(_first_points, len(points), points, boxes, result)
    return result


@kernel
def _first_points(lo: int, hi: int, points: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for cloud in range(lo, hi):
        boxes = prepare(rows[cloud])
        grid = full_grid(boxes)
        counts = np.zeros(len(boxes), np.int64)
        for point in range(points.shape[1]):
            x, y, z = points[cloud, point, 0], points[cloud, point, 1], points[cloud, point, 2]
            cell = cell_at(grid.scale, grid.side, x, y)
            for slot in range(grid.starts[cell], grid.ends[cell]):
                box = grid.members[slot]
                if counts[box] < out.shape[2] and contains(boxes, box, x, y, z):
                    out[cloud, box, counts[box]] = point
                    counts[box] += 1
        for box, count in enumerate(counts):
            for sample in range(count, out.shape[2]):
                out[cloud, box, sample] = out[cloud, box, sample - count] if count else -1

"""The voxels that triangles touch, by the separating axis test."""

from typing import Any

import numpy as np

from ascend3d.cpu.parallel import kernel

# In voxels. Rounding must not open a gap where a triangle only grazes a face or a corner.
_SLACK = 1e-9
# Each halving leaves one box waiting, and three axes of 2^32 voxels take 96 halvings.
_MAX_WAITING = 100


@kernel
def touched_voxels(triangles: np.ndarray, grids: np.ndarray) -> np.ndarray:
    """The int32 (grid, i, j, k) of each voxel that each triangle touches, with repeats.

    `triangles` is float64 (T, 3, 3) in grid coordinates that fit int32. A voxel is a closed unit
    cube. Each bounding box is halved while it is touched, so work follows the result.
    """
    voxels, count = np.empty((4 * len(triangles) + 1, 4), np.int32), 0
    boxes = np.empty((_MAX_WAITING, 2, 3), np.int64)
    for number in range(len(triangles)):
        triangle = triangles[number]
        for axis in range(3):
            a, b, c = triangle[0, axis], triangle[1, axis], triangle[2, axis]
            boxes[0, 0, axis] = np.ceil(min(a, b, c) - 0.5 - _SLACK)
            boxes[0, 1, axis] = np.floor(max(a, b, c) + 0.5 + _SLACK)
        top = 0
        while top >= 0:
            low, high = _triple(boxes[top, 0]), _triple(boxes[top, 1])
            span = _minus(high, low)
            longest = 0 if span[0] >= max(span[1], span[2]) else 1 if span[1] >= span[2] else 2
            if _are_apart(triangle, low, span):
                top -= 1
            elif span[longest] > 0:
                for axis in range(3):
                    boxes[top + 1, 0, axis], boxes[top + 1, 1, axis] = low[axis], high[axis]
                middle = low[longest] + span[longest] // 2
                boxes[top, 1, longest], boxes[top + 1, 0, longest] = middle, middle + 1
                top += 1
            else:
                if count == len(voxels):
                    voxels = np.concatenate((voxels, voxels))
                voxels[count, 0], voxels[count, 1] = grids[number], low[0]
                voxels[count, 2], voxels[count, 3] = low[1], low[2]
                count, top = count + 1, top - 1
    return voxels[:count]


@kernel
def _are_apart(triangle: np.ndarray, low: Any, span: Any) -> bool:
    """For a box within the triangle's own, so that the box's three axes cannot separate them."""
    center = low[0] + span[0] / 2, low[1] + span[1] / 2, low[2] + span[2] / 2
    half = span[0] / 2 + 0.5 + _SLACK, span[1] / 2 + 0.5 + _SLACK, span[2] / 2 + 0.5 + _SLACK
    a = _minus(_triple(triangle[0]), center)
    b = _minus(_triple(triangle[1]), center)
    c = _minus(_triple(triangle[2]), center)
    edges = _minus(b, a), _minus(c, b), _minus(a, c)
    if _separates(_cross(edges[0], edges[1]), a, b, c, half):
        return True
    for edge in edges:
        for direction in ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)):
            if _separates(_cross(edge, direction), a, b, c, half):
                return True
    return False


@kernel
def _separates(axis: Any, a: Any, b: Any, c: Any, half: Any) -> bool:
    radius = _dot((abs(axis[0]), abs(axis[1]), abs(axis[2])), half)
    p, q, r = _dot(axis, a), _dot(axis, b), _dot(axis, c)
    return min(p, q, r) > radius or max(p, q, r) < -radius


@kernel
def _triple(values: np.ndarray) -> Any:
    return values[0], values[1], values[2]


@kernel
def _minus(a: Any, b: Any) -> Any:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def _cross(a: Any, b: Any) -> Any:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]

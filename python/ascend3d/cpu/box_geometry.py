"""Exact geometry of rotated boxes, in float64 and relative to a box's own centre."""

from typing import Any

import numpy as np

from ascend3d.cpu.parallel import kernel

# The columns of a prepared box. Sizes are halved, and so is its axis-aligned footprint, the span.
X, Y, Z, HALF_X, HALF_Y, HALF_Z, COS, SIN, SPAN_X, SPAN_Y, SLACK = range(11)

# A share of the smaller box that is rounding, not overlap. It makes touching boxes disjoint.
_NOISE = 1e-12


@kernel
def prepare(boxes: np.ndarray) -> np.ndarray:
    """Work out once per box what every test needs."""
    table = np.empty((len(boxes), 11))
    for i in range(len(boxes)):
        for axis in range(3):
            table[i, X + axis], table[i, HALF_X + axis] = boxes[i, axis], boxes[i, 3 + axis] / 2
        half_x, half_y = table[i, HALF_X], table[i, HALF_Y]
        cos, sin = np.cos(boxes[i, 6]), np.sin(boxes[i, 6])
        table[i, COS], table[i, SIN] = cos, sin
        # How far rounding the heading to float32 can move a face: pi / 2 is never exact.
        slack = min(abs(boxes[i, 6]), 2 * np.pi) * 2.0**-24 * (half_x + half_y)
        table[i, SLACK] = slack
        table[i, SPAN_X] = half_x * abs(cos) + half_y * abs(sin) + 2 * slack
        table[i, SPAN_Y] = half_x * abs(sin) + half_y * abs(cos) + 2 * slack
    return table


@kernel(inline="always")
def _in_frame(boxes: np.ndarray, i: int, x: float, y: float) -> Any:
    dx, dy = x - boxes[i, X], y - boxes[i, Y]
    return dx * boxes[i, COS] + dy * boxes[i, SIN], dy * boxes[i, COS] - dx * boxes[i, SIN]


@kernel(inline="always")
def contains(boxes: np.ndarray, i: int, x: float, y: float, z: float) -> bool:
    """Whether a point is in box `i` or on a face of it."""
    along, across = _in_frame(boxes, i, x, y)
    return (
        (abs(along) <= boxes[i, HALF_X] + boxes[i, SLACK])
        & (abs(across) <= boxes[i, HALF_Y] + boxes[i, SLACK])
        & (abs(z - boxes[i, Z]) <= boxes[i, HALF_Z])
    )


@kernel(inline="always")
def may_overlap(a: np.ndarray, i: int, b: np.ndarray, j: int) -> bool:
    """Whether two boxes' axis-aligned footprints meet."""
    return (abs(a[i, X] - b[j, X]) <= a[i, SPAN_X] + b[j, SPAN_X]) & (
        abs(a[i, Y] - b[j, Y]) <= a[i, SPAN_Y] + b[j, SPAN_Y]
    )


@kernel(inline="always")
def area(boxes: np.ndarray, i: int) -> float:
    """The bird's-eye area of box `i`."""
    return 4 * boxes[i, HALF_X] * boxes[i, HALF_Y]


@kernel
def _clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@kernel
def _area_under(x0: float, y0: float, x1: float, y1: float, half_x: float, half_y: float) -> float:
    """The integral of y dx along an edge, once the edge is pressed into the centred box."""
    start, stop = _clamp(x0, -half_x, half_x), _clamp(x1, -half_x, half_x)
    if start == stop:
        return 0.0
    slope = (y1 - y0) / (x1 - x0)
    first, last = y0 + slope * (start - x0), y0 + slope * (stop - x0)
    low, high = min(first, last), max(first, last)
    mean = (_clamp(low, -half_y, half_y) + _clamp(high, -half_y, half_y)) / 2
    if high > low:
        below = _clamp((-half_y - low) / (high - low), 0.0, 1.0)
        above = _clamp((high - half_y) / (high - low), 0.0, 1.0)
        mean = half_y * (above - below) + mean * (1 - above - below)
    return mean * (stop - start)


@kernel
def _shared_area(center: Any, along: Any, across: Any, half_x: float, half_y: float) -> float:
    total = 0.0
    x0, y0 = center[0] + along[0] + across[0], center[1] + along[1] + across[1]
    for forward, left in ((1, -1), (-1, -1), (-1, 1), (1, 1)):
        x1 = center[0] + forward * along[0] + left * across[0]
        y1 = center[1] + forward * along[1] + left * across[1]
        total += _area_under(x0, y0, x1, y1, half_x, half_y)
        x0, y0 = x1, y1
    return total


@kernel(inline="always")
def overlap(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    """The bird's-eye area that two boxes share.

    Pressing the outline of one into the other gives the outline of their intersection. That is
    continuous in every coordinate, so there is no special case for shared or parallel edges.
    """
    cos = a[i, COS] * b[j, COS] + a[i, SIN] * b[j, SIN]
    sin = a[i, COS] * b[j, SIN] - a[i, SIN] * b[j, COS]
    along = (b[j, HALF_X] * cos, b[j, HALF_X] * sin)
    across = (-b[j, HALF_Y] * sin, b[j, HALF_Y] * cos)
    center = _in_frame(a, i, b[j, X], b[j, Y])
    shared = _shared_area(center, along, across, a[i, HALF_X], a[i, HALF_Y])
    smaller = min(area(a, i), area(b, j))
    return min(shared, smaller) if shared > _NOISE * smaller else 0.0


@kernel
def over_union(shared: float, first: float, second: float) -> Any:
    """The IoU, as float32, of two sizes that have `shared` in common."""
    return np.float32(min(shared / (first + second - shared), 1.0) if shared > 0 else 0.0)

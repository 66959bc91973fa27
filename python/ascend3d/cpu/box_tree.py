"""A tree of bounding boxes over one cloud, with `WIDTH` points to a leaf and children to a node.

A search tests all of a node's boxes, or all of a leaf's points, in one vector operation. Rounding
is monotonic, so the float32 distance to a box never exceeds the float32 distance to a point in
it: pruning by boxes changes no result.
"""

from typing import Any, NamedTuple

import numpy as np

from ascend3d.cpu.jit import leading_zeros
from ascend3d.cpu.lanes import (
    WIDTH,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    store,
    where,
)
from ascend3d.cpu.parallel import kernel

Xyz = tuple[Any, Any, Any]  # scalars, or lanes
Box = tuple[Xyz, Xyz]  # the lowest corner and the highest

INFINITY = np.float32(np.inf)
NO_POINT = np.int32(2**31 - 1)

_AXIS_BITS = 10
_CELLS = 1 << _AXIS_BITS
_FEWEST_MEMBERS = WIDTH // 2
# A cell number with two zero bits after each of its own: one axis's share of a Morton code.
_SPREAD = np.sum([(np.arange(_CELLS) >> bit & 1) << 3 * bit for bit in range(_AXIS_BITS)], axis=0)


class BoxTree(NamedTuple):
    """Items are numbered leaves first, then nodes level by level; the root is the last node.

    Lanes without a member lie at infinity, and their index is `NO_POINT`.
    """

    points: np.ndarray  # (leaves, 3, WIDTH): x, y, z
    boxes: np.ndarray  # (nodes, 6, WIDTH): each child's lowest x, y, z, then its highest
    first_child: np.ndarray  # (nodes,): a node's children are consecutive items
    rows: np.ndarray  # (items, WIDTH): a point's row in the cloud; for a child, its lowest row
    slot: np.ndarray  # (items,): parent item * WIDTH + lane


@kernel
def leaf_points(points: np.ndarray, leaf: int) -> Xyz:
    return _three_rows(points, leaf * 3)


@kernel
def child_boxes(boxes: np.ndarray, node: int) -> Box:
    return _three_rows(boxes, node * 6), _three_rows(boxes, node * 6 + 3)


@kernel
def _three_rows(array: np.ndarray, row: int) -> Xyz:
    return load(array, row * WIDTH), load(array, (row + 1) * WIDTH), load(array, (row + 2) * WIDTH)


@kernel
def point_distances(points: Xyz, point: Xyz) -> Any:
    """Squared distances from a point in each lane to one point."""
    dx, dy, dz = points[0] - point[0], points[1] - point[1], points[2] - point[2]
    return (dx * dx + dy * dy) + dz * dz


@kernel
def box_distances(boxes: Box, box: Box) -> Any:
    """Squared distances from a box in each lane to one box. A point `p` is the box `(p, p)`."""
    (lows, highs), (low, high) = boxes, box
    zero = np.float32(0)
    dx = maximum(lows[0] - high[0], minimum(highs[0] - low[0], zero))
    dy = maximum(lows[1] - high[1], minimum(highs[1] - low[1], zero))
    dz = maximum(lows[2] - high[2], minimum(highs[2] - low[2], zero))
    return (dx * dx + dy * dy) + dz * dz


@kernel
def is_finite(x: float, y: float, z: float) -> Any:
    return (abs(x) < INFINITY) & (abs(y) < INFINITY) & (abs(z) < INFINITY)


@kernel
def build_tree(xyz: np.ndarray) -> BoxTree:
    """Index the finite points of a contiguous float32 (N, 3) cloud."""
    order = np.empty(len(xyz), np.int32)
    count = 0
    for row in range(len(xyz)):
        order[count] = row
        count += is_finite(xyz[row, 0], xyz[row, 1], xyz[row, 2])
    gaps = _sort_along_curve(xyz, order[:count])

    # Each level cuts the one below into groups. Item i holds members starts[i] to stops[i].
    starts = np.empty(2 * (count // _FEWEST_MEMBERS) + 4, np.int32)
    stops = np.empty_like(starts)
    leaves = items = _cut(gaps, 0, count, starts, stops, 0)
    level = 0
    while level == 0 or items - level > 1:
        level, items = items, _cut(gaps, level, items, starts, stops, items)

    points = np.empty((leaves, 3, WIDTH), np.float32)
    boxes = np.empty((items - leaves, 6, WIDTH), np.float32)
    index = np.empty((items, WIDTH), np.int32)
    slot = np.empty(items, np.uint64)
    for leaf in range(leaves):
        store(index, leaf * WIDTH, NO_POINT)
        for axis in range(3):
            store(points, (leaf * 3 + axis) * WIDTH, INFINITY)
        for lane in range(stops[leaf] - starts[leaf]):
            row = np.uint32(order[starts[leaf] + lane])  # type: ignore[assignment]
            index[leaf, lane] = row
            for axis in range(3):
                points[leaf, axis, lane] = xyz[row, axis]
    for item in range(leaves, items):
        node = item - leaves
        store(index, item * WIDTH, NO_POINT)
        for side in range(6):
            store(boxes, (node * 6 + side) * WIDTH, INFINITY)
        for lane in range(stops[item] - starts[item]):
            child = starts[item] + lane
            slot[child] = item * WIDTH + lane
            index[item, lane] = smallest(load(index, child * WIDTH))
            for axis in range(3):
                if child < leaves:
                    low = high = load(points, (child * 3 + axis) * WIDTH)
                else:
                    low = load(boxes, ((child - leaves) * 6 + axis) * WIDTH)
                    high = load(boxes, ((child - leaves) * 6 + axis + 3) * WIDTH)
                boxes[node, axis, lane] = smallest(low)
                boxes[node, axis + 3, lane] = largest(where(high < INFINITY, high, -INFINITY))
    return BoxTree(points, boxes, starts[leaves:items], index, slot)


@kernel
def _cut(
    gaps: np.ndarray, first: int, last: int, starts: np.ndarray, stops: np.ndarray, item: int
) -> int:
    """Group members `first` to `last` into items from `item` on; returns the next free item.

    Each group ends at the widest gap within reach, which keeps its box small. `gaps` is
    overwritten with the gaps between the groups.
    """
    lanes = lane_numbers()
    start, groups = first, 0
    while last - start > WIDTH:
        ahead = load(gaps, start - first + 1) | lanes  # the low bits tell which gap won
        size = largest(where(lanes >= _FEWEST_MEMBERS - 1, ahead, -NO_POINT)) % WIDTH + 1
        starts[item + groups], stops[item + groups] = start, start + size
        start += size
        groups += 1
        gaps[groups] = gaps[start - first]
    starts[item + groups], stops[item + groups] = start, last
    return item + groups + 1


@kernel
def _sort_along_curve(xyz: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Sort rows along a Morton curve; returns a rank of the gap before each, a multiple of WIDTH.

    A crowded cell is sorted again on a grid of its own, so a far outlier costs one more pass and
    does not leave the rest of the cloud unsorted.
    """
    gaps = np.empty(len(order), np.int32)
    keys = np.empty(len(order), np.int64)
    spare = np.empty_like(keys)
    crowded = np.empty((len(order) // WIDTH + 1, 3), np.int64)
    crowded[0, 0], crowded[0, 1], crowded[0, 2] = 0, len(order), 0
    waiting = int(len(order) > WIDTH)
    while waiting:
        waiting -= 1
        start, stop, depth = crowded[waiting, 0], crowded[waiting, 1], crowded[waiting, 2]
        rows, own_gaps = order[start:stop], gaps[start:stop]
        divisible = _morton_keys(xyz, rows, spare)
        _radix_sort(spare, keys, len(rows))
        for i in range(len(rows)):
            rows[i] = keys[i] & 0xFFFFFFFF
        for i in range(len(rows) - 1):
            differing = (keys[i] ^ keys[i + 1]) >> 32
            own_gaps[i + 1] = -(leading_zeros(differing) + 32 * depth) * WIDTH
        i = 0
        while divisible and i + 2 * WIDTH < len(rows):
            end = i + 2 * WIDTH
            if keys[i] >> 32 != keys[end] >> 32:
                i += 1
                continue
            while end < len(rows) and keys[i] >> 32 == keys[end] >> 32:
                end += 1
            crowded[waiting, 0], crowded[waiting, 1] = start + i, start + end
            crowded[waiting, 2] = depth + 1
            waiting += 1
            i = end
    return gaps


@kernel
def _morton_keys(xyz: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> Any:
    """Write `code << 32 | row` on a grid of cubes over the rows; False if they all coincide."""
    low_x = low_y = low_z = INFINITY
    high_x = high_y = high_z = -INFINITY
    for i in range(len(rows)):
        row = np.uint32(rows[i])
        x, y, z = xyz[row, 0], xyz[row, 1], xyz[row, 2]
        low_x, low_y, low_z = min(low_x, x), min(low_y, y), min(low_z, z)
        high_x, high_y, high_z = max(high_x, x), max(high_y, y), max(high_z, z)
    # In float64 neither the extent nor its reciprocal overflows.
    x0, y0, z0 = np.float64(low_x), np.float64(low_y), np.float64(low_z)
    extent = max(high_x - x0, high_y - y0, high_z - z0)
    scale = (_CELLS - 0.5) / extent if extent > 0 else 0.0
    for i in range(len(rows)):
        row = np.uint32(rows[i])
        code = _SPREAD[np.uint32((xyz[row, 0] - x0) * scale)] << 2
        code |= _SPREAD[np.uint32((xyz[row, 1] - y0) * scale)] << 1
        code |= _SPREAD[np.uint32((xyz[row, 2] - z0) * scale)]
        keys[i] = code << 32 | row
    return extent > 0


@kernel
def _radix_sort(source: np.ndarray, target: np.ndarray, count: int) -> None:
    """Sort `count` keys into `target` by their codes, stably; `source` is overwritten."""
    places = np.zeros((3, _CELLS), np.uint32)
    for i in range(count):
        for digit in range(3):
            places[digit, source[i] >> (32 + digit * _AXIS_BITS) & (_CELLS - 1)] += 1
    for digit in range(3):
        total = 0
        for cell in range(_CELLS):
            places[digit, cell], total = total, total + places[digit, cell]
        for i in range(count):
            key = source[i]
            cell = key >> (32 + digit * _AXIS_BITS) & (_CELLS - 1)
            target[places[digit, cell]] = key
            places[digit, cell] += 1
        source, target = target, source

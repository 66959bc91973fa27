"""A bird's-eye grid that lists boxes by the cells that they touch.

The grid wraps around, so its memory follows the boxes and not how far apart they lie.
"""

from typing import Any, NamedTuple

import numpy as np

from ascend3d.cpu.box_geometry import SPAN_X, SPAN_Y, X, Y
from ascend3d.cpu.parallel import kernel

_ENTRIES_PER_BOX = 32
_LAST_CELL = 2.0**60


class BoxGrid(NamedTuple):
    """Cell c lists `members[starts[c] : ends[c]]`, in the order of insertion."""

    scale: float
    side: int  # A power of two.
    starts: np.ndarray
    ends: np.ndarray
    members: np.ndarray


@kernel
def _line(value: float, scale: float) -> int:
    scaled = value * scale
    return int(np.floor(min(scaled, _LAST_CELL) if scaled > -_LAST_CELL else -_LAST_CELL))


@kernel(inline="always")
def cell_at(scale: float, side: int, x: float, y: float) -> int:
    """The cell of a position, which may be anything, even NaN."""
    return wrap(side, _line(x, scale), _line(y, scale))


@kernel(inline="always")
def wrap(side: int, column: int, row: int) -> Any:
    """The cell at a column and row."""
    return np.uintp((column & side - 1) * side + (row & side - 1))


@kernel(inline="always")
def footprint(scale: float, side: int, boxes: np.ndarray, i: int) -> Any:
    """The ranges of columns and of rows that box `i` touches, with no cell twice."""
    x, y, span_x, span_y = boxes[i, X], boxes[i, Y], boxes[i, SPAN_X], boxes[i, SPAN_Y]
    column, row = _line(x - span_x, scale), _line(y - span_y, scale)
    return (
        range(column, min(_line(x + span_x, scale) + 1, column + side)),
        range(row, min(_line(y + span_y, scale) + 1, row + side)),
    )


@kernel
def empty_grid(boxes: np.ndarray) -> BoxGrid:
    """A grid with room for each of `boxes`, none of which is listed yet."""
    # The geometric mean of the sizes, which a few huge or tiny boxes hardly move.
    exponent, sample = 0.0, range(0, len(boxes), 1 + len(boxes) // 64)
    for i in sample:
        exponent += np.log(max(boxes[i, SPAN_X] + boxes[i, SPAN_Y], 1e-6)) / len(sample)
    scale, side = np.exp(-exponent), 128
    while side * side < 4 * len(boxes):
        side *= 2
    while _entries(scale, side, boxes) > _ENTRIES_PER_BOX * len(boxes):
        scale /= 2

    starts = np.zeros(side * side, np.int64)
    for i in range(len(boxes)):
        columns, rows = footprint(scale, side, boxes, i)
        for column in columns:
            for row in rows:
                starts[wrap(side, column, row)] += 1
    total = 0
    for cell in range(len(starts)):
        starts[cell], total = total, total + starts[cell]
    return BoxGrid(scale, side, starts, starts.copy(), np.empty(total, np.int64))


@kernel
def _entries(scale: float, side: int, boxes: np.ndarray) -> int:
    total = 0
    for i in range(len(boxes)):
        columns, rows = footprint(scale, side, boxes, i)
        total += len(columns) * len(rows)
    return total


@kernel
def insert(grid: BoxGrid, boxes: np.ndarray, i: int) -> None:
    """List box `i`, once at most."""
    columns, rows = footprint(grid.scale, grid.side, boxes, i)
    for column in columns:
        for row in rows:
            cell = wrap(grid.side, column, row)
            grid.members[grid.ends[cell]] = i
            grid.ends[cell] += 1


@kernel
def full_grid(boxes: np.ndarray) -> BoxGrid:
    """A grid that lists all of `boxes`, in order."""
    grid = empty_grid(boxes)
    for i in range(len(boxes)):
        insert(grid, boxes, i)
    return grid

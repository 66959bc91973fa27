"""Selecting and shuffling the rows of a float32 (N, C) cloud."""

import numpy as np

from ascend3d.cpu.parallel import kernel

Columns = tuple[int, ...]

_UNROLLED_COLUMNS = 8


def columns_of(points: np.ndarray) -> Columns:
    """A tuple as long as a narrow row, and empty for a wide one.

    A tuple's length is part of its type, so `len(columns) or width` is a constant in a kernel.
    """
    width = points.shape[1]
    return (0,) * width if width <= _UNROLLED_COLUMNS else ()


def take_rows(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`points[rows]`, for uint32 rows that are known to exist."""
    taken = np.empty((len(rows), points.shape[1]), np.float32)
    _take_rows(points, columns_of(points), rows, taken)
    return taken


def shuffle_rows(rows: np.ndarray) -> None:
    """`np.random.shuffle` for uint32 rows: the same order, from the same draws, only faster.

    NumPy draws one word at a time and branches on whether to reject it. Every swap that is left
    takes at least one word, so that many can be drawn at once without running ahead of NumPy.
    """
    last = len(rows) - 1
    while last > 0:
        last = _swap_rows(rows, last, np.random.randint(0, 1 << 32, last, np.uint32))


@kernel
def rows_in_range(points: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The uint32 rows whose x and y lie within the six float32 `limits`, both ends included."""
    x0, y0, x1, y1 = limits[0], limits[1], limits[3], limits[4]
    rows = np.empty(len(points), np.uint32)
    count = 0
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        rows[np.uint64(count)] = i
        count += (x >= x0) & (x <= x1) & (y >= y0) & (y <= y1)
    return rows[:count]


@kernel
def _take_rows(points: np.ndarray, columns: Columns, rows: np.ndarray, taken: np.ndarray) -> None:
    width = len(columns) or points.shape[1]
    for i in range(len(rows)):
        row = rows[i]
        for column in range(width):
            taken[i, column] = points[row, column]


@kernel
def _swap_rows(rows: np.ndarray, last: int, words: np.ndarray) -> int:
    """Fisher-Yates from `last` downwards until the words run out; gives the next position."""
    mask = 1
    while mask < last:
        mask = 2 * mask + 1
    # First all the partners, in place, and then the swaps: neither loop has a branch to miss.
    position, accepted = last, 0
    for i in range(len(words)):
        if position <= mask >> 1:
            mask >>= 1
        partner = words[i] & mask
        words[np.uint64(accepted)] = partner
        accepted += partner <= position
        position = last - accepted
    for i in range(accepted):
        here, there = np.uint64(last - i), words[i]
        rows[here], rows[there] = rows[there], rows[here]
    return position

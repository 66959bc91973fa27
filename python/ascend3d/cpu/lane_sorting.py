"""Keeping the smallest keys of `WIDTH` lists at once: list i is column i of an int64 array.

Every step takes the minimum and maximum of two rows, so no branch depends on a key.
"""

from typing import Any

import numpy as np

from ascend3d.cpu.lanes import WIDTH, load, maximum, minimum, store
from ascend3d.cpu.parallel import kernel

_LAST_KEY = 2**63 - 1


@kernel
def insert_row(best: np.ndarray, length: int, keys: Any) -> None:
    """Insert a key into each of the sorted lists `best[:length]`, dropping its largest."""
    for row in range(length):
        held = load(best, row * WIDTH)
        store(best, row * WIDTH, minimum(held, keys))
        keys = maximum(held, keys)


@kernel
def merge_rows(best: np.ndarray, rows: np.ndarray, count: int) -> None:
    """Insert `rows[:count]` by bitonic networks. Both arrays have a power of two of rows."""
    size = power_of_two_from(count)
    for row in range(count, size):
        store(rows, row * WIDTH, _LAST_KEY)
    span = 2
    while span <= size:
        for start in range(0, size, span):
            for i in range(span // 2):
                _order_pair(rows, start + i, start + span - 1 - i)
        _finish_bitonic(rows, size, span // 4)
        span *= 2
    # The lesser of a rising and a falling list holds the smallest keys of both, and is bitonic.
    for row in range(count):
        mirrored = (len(best) - 1 - row) * WIDTH
        store(best, mirrored, minimum(load(best, mirrored), load(rows, row * WIDTH)))
    _finish_bitonic(best, len(best), len(best) // 2)


@kernel
def power_of_two_from(count: int) -> int:
    power = 1
    while power < count:
        power *= 2
    return power


@kernel
def _finish_bitonic(rows: np.ndarray, size: int, stride: int) -> None:
    while stride:
        for pair in range(size // 2):
            first = pair + (pair & -stride)
            _order_pair(rows, first, first + stride)
        stride //= 2


@kernel
def _order_pair(rows: np.ndarray, first: int, second: int) -> None:
    a, b = load(rows, first * WIDTH), load(rows, second * WIDTH)
    store(rows, first * WIDTH, minimum(a, b))
    store(rows, second * WIDTH, maximum(a, b))

"""Raw float32 scans and NumPy's `.npy`."""

import io
import math
import tokenize
from pathlib import Path

import numpy as np

from ascend3d.data.readers.fields import require_bytes, stack_fields

_NPY_HEADER_BYTES = 1 << 14  # NumPy refuses a header of more than 10,000.


def read_bin(path: Path, columns: int | None) -> np.ndarray:
    size = path.stat().st_size
    if columns is None:
        raise ValueError(
            "a .bin file does not say how many values a point has, so columns is required "
            "(KITTI has 4, nuScenes 5)"
        )
    if size % (4 * columns):
        raise ValueError(
            f"its size of {size} bytes does not fit {columns} columns of float32 "
            f"({4 * columns} bytes a point): columns is wrong, or the file is truncated"
        )
    return np.fromfile(path, "<f4").reshape(-1, columns)


def read_npy(path: Path) -> np.ndarray:
    shape, dtype = checked_npy_header(path)
    if dtype.names is None and (dtype.kind not in "fiu" or len(shape) != 2 or shape[1] < 3):
        raise ValueError(
            "the array must hold numbers of shape (N, C) with x, y, z first, or records with "
            f"those fields, got {dtype} {shape}"
        )
    array = np.load(path, allow_pickle=False)
    if dtype.names is None:
        return np.ascontiguousarray(array, np.float32)
    records = array.reshape(-1)
    return stack_fields([(name, records[name]) for name in dtype.names])


def checked_npy_header(path: Path) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and dtype of a whole `.npy` file.

    NumPy allocates what a file claims, for the header too, before it finds the file too short.
    """
    with path.open("rb") as file:
        start = io.BytesIO(file.read(_NPY_HEADER_BYTES))
    try:
        if np.lib.format.read_magic(start) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(start)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(start)
    except (ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise ValueError(f"the .npy header is truncated or malformed: {error}") from None
    if not all(0 <= size < 2**63 for size in shape):
        raise ValueError(f"the .npy header is malformed: its shape is {shape}")
    if not dtype.hasobject:
        require_bytes(math.prod(shape) * dtype.itemsize, path.stat().st_size - start.tell())
    return shape, dtype

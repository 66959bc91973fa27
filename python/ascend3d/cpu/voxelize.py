"""The voxeliser: a hash table over the occupied cells, so that memory follows the points.

Voxels are numbered as they are first seen, which makes the job serial. Its cost is then
mispredicted branches (is the point in range, is its voxel new, is that voxel full), so each of
those is arithmetic here, with a spare element to take the writes that should not happen.
"""

from typing import NamedTuple

import numpy as np

from ascend3d.cpu.parallel import kernel
from ascend3d.cpu.point_rows import Columns, columns_of

_BLOCK = 1024  # points whose keys stay in the first-level cache between passes
_FIBONACCI = np.uint64(0x9E3779B97F4A7C15)
_SLOTS_PER_VOXEL = 4


class Assignment(NamedTuple):
    rows: np.ndarray  # the points that have a voxel, in order
    voxels: np.ndarray  # their voxels, counted from 1
    coords: np.ndarray


def assign(points: np.ndarray, geometry: np.ndarray, max_voxels: int) -> Assignment:
    """Finds each point's voxel. `geometry` is float32 (3, 3): lower corner, voxel size, cells."""
    return Assignment(*_assign(points, columns_of(points), geometry, min(max_voxels, len(points))))


def fill(
    points: np.ndarray, assignment: Assignment, max_points: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's first `max_points` points, and how many there are."""
    count = len(assignment.coords)
    # NumPy's zeros, unlike Numba's, leaves fresh pages untouched.
    slots = np.zeros((count * max_points + 1, points.shape[1]), np.float32)
    counts = np.zeros(count + 1, np.int32)
    _fill(points, columns_of(points), assignment.rows, assignment.voxels, max_points, slots, counts)
    return slots[:-1].reshape(count, max_points, points.shape[1]), counts[1:]


@kernel
def _bits(count: int) -> int:
    """The bits that hold any number below `count`."""
    bits = 0
    while 1 << bits < count:
        bits += 1
    return bits


@kernel
def _cell_keys(
    values: np.ndarray,
    columns: Columns,
    width: int,
    geometry: np.ndarray,
    y_shift: int,
    z_shift: int,
    keys: np.ndarray,
) -> None:
    """Packs each point's z, y, x cell into one integer, or gives -1. This loop vectorises."""
    width = len(columns) or width
    x0, y0, z0 = geometry[0, 0], geometry[0, 1], geometry[0, 2]
    dx, dy, dz = geometry[1, 0], geometry[1, 1], geometry[1, 2]
    nx, ny, nz = geometry[2, 0], geometry[2, 1], geometry[2, 2]
    zero = np.float32(0)
    for i in range(len(keys)):
        # A true division: a reciprocal would move points that lie near a face.
        x = (values[np.uint64(i * width)] - x0) / dx
        y = (values[np.uint64(i * width + 1)] - y0) / dy
        z = (values[np.uint64(i * width + 2)] - z0) / dz
        inside = (x >= zero) & (x < nx) & (y >= zero) & (y < ny) & (z >= zero) & (z < nz)
        key = np.int64(np.int32(x if inside else zero))
        key |= np.int64(np.int32(y if inside else zero)) << y_shift
        key |= np.int64(np.int32(z if inside else zero)) << z_shift
        keys[i] = key if inside else -1


@kernel
def _assign(
    points: np.ndarray, columns: Columns, geometry: np.ndarray, capacity: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    total, width = points.shape
    values = points.reshape(-1)
    y_shift = _bits(int(geometry[2, 0]))
    z_shift = y_shift + _bits(int(geometry[2, 1]))
    table_bits = _bits(_SLOTS_PER_VOXEL * (capacity + 1))
    table = np.zeros(1 << table_bits, np.uint32)  # a voxel's number, or 0 for an empty slot
    hash_shift, last_slot = np.uint64(64 - table_bits), np.uint64(len(table) - 1)
    voxel_keys = np.empty(capacity + 2, np.int64)
    rows, voxels = np.empty(total + 1, np.uint32), np.empty(total + 1, np.uint32)
    keys, inside = np.empty(_BLOCK, np.int64), np.empty(_BLOCK, np.uint32)
    count = kept = 0

    for start in range(0, total, _BLOCK):
        size = min(_BLOCK, total - start)
        _cell_keys(values[start * width :], columns, width, geometry, y_shift, z_shift, keys[:size])
        found = 0
        for i in range(size):
            inside[np.uint64(found)] = i
            found += keys[i] >= 0

        for i in inside[:found]:
            key = keys[i]
            voxel_keys[0] = key  # An empty slot now ends the search just as a match does.
            slot = (np.uint64(key) * _FIBONACCI) >> hash_shift
            while voxel_keys[table[slot]] != key:
                slot = (slot + np.uint64(1)) & last_slot
            voxel = np.int64(table[slot])
            opens = np.int64((voxel == 0) & (count < capacity))
            voxel_keys[np.uint64(count + 1)] = key
            count += opens
            voxel |= count & -opens
            table[slot] = voxel
            rows[np.uint64(kept)], voxels[np.uint64(kept)] = start + i, voxel
            kept += voxel != 0

    coords = np.empty((count, 3), np.int32)
    for i in range(count):
        key = voxel_keys[i + 1]
        coords[i, 0] = key >> z_shift
        coords[i, 1] = (key & ((1 << z_shift) - 1)) >> y_shift
        coords[i, 2] = key & ((1 << y_shift) - 1)
    return rows[:kept], voxels[:kept], coords


@kernel
def _fill(
    points: np.ndarray,
    columns: Columns,
    rows: np.ndarray,
    voxels: np.ndarray,
    max_points: int,
    slots: np.ndarray,
    counts: np.ndarray,
) -> None:
    width = len(columns) or points.shape[1]
    spare = len(slots) - 1
    for i in range(len(rows)):
        row, voxel = rows[i], voxels[i]
        held = counts[voxel]
        fits = np.int64(held < max_points)
        counts[voxel] = held + fits
        slot = np.uint64(spare + (((voxel - 1) * max_points + held - spare) & -fits))
        for column in range(width):
            slots[slot, column] = points[row, column]

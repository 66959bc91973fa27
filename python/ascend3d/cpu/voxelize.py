"""The voxeliser: a hash table over the occupied cells, so that memory follows the points.

Voxels are numbered as they are first seen, which makes the job serial. Its cost is then
mispredicted branches (is the point in range, is its voxel new, is that voxel full), so each of
those is arithmetic here, with a spare element to take the writes that should not happen.
"""

import math
import threading

import numpy as np

from ascend3d.cpu.parallel import kernel
from ascend3d.cpu.point_rows import Columns, columns_of
from ascend3d.memory import require_memory

_BLOCK = 512  # points whose cells stay in the first-level cache between passes
_FIBONACCI = np.uint64(0x9E3779B97F4A7C15)
_SLOTS_PER_VOXEL = 6
_CACHED_SLOTS = 1 << 19
_KEPT_SCRATCH_WORDS = 1 << 22

_per_thread = threading.local()


def voxelize(
    points: np.ndarray, geometry: np.ndarray, max_points: int, max_voxels: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Voxels, coords and counts. `geometry` is float32 (3, 3): lower corner, voxel size, cells."""
    rows, voxels, coords = _assign(points, geometry, max_voxels)
    count, width = len(coords), points.shape[1]
    require_memory(4 * count * max_points * width, f"max_points_per_voxel {max_points:,}")
    # NumPy's zeros, unlike Numba's, leaves fresh pages untouched.
    slots = np.zeros((count * max_points + 1, width), np.float32)
    counts = np.zeros(count + 1, np.int32)
    _fill(points, columns_of(points), rows, voxels, max_points, slots, counts)
    return slots[:-1].reshape(count, max_points, width), coords, counts[1:]


def dynamic_voxelize(
    points: np.ndarray, geometry: np.ndarray, max_voxels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's voxel or -1, and the voxels' coords."""
    rows, voxels, coords = _assign(points, geometry, max_voxels)
    point_voxel = np.full(len(points), -1, np.int64)
    point_voxel[rows] = voxels - 1
    return point_voxel, coords


def _assign(
    points: np.ndarray, geometry: np.ndarray, max_voxels: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points that have a voxel and those voxels, counted from 1, as scratch; and the coords."""
    if not columns_of(points):
        points = points[:, :3].copy()
    total = len(points)
    capacity = min(max_voxels, total, math.prod(map(int, geometry[2].tolist())))
    # A large table is kept fuller: its cache misses cost more than collisions do.
    slots = min(_SLOTS_PER_VOXEL * (capacity + 1), max(2 * capacity, _CACHED_SLOTS))
    table_end = 2 * (capacity + 1) + (1 << slots.bit_length())
    words = _scratch(table_end + 2 * total)
    voxel_keys, table = words[: 2 * (capacity + 1)], words[2 * (capacity + 1) : table_end]
    rows, voxels = words[table_end : table_end + total], words[table_end + total :]
    table.fill(0)
    kept, coords = _number_voxels(points, geometry, table, voxel_keys.view(np.int64), rows, voxels)
    return rows[:kept], voxels[:kept], coords


def _scratch(count: int) -> np.ndarray:
    """uint32 words that last until the thread's next call.

    malloc hands freed megabytes back to the system, and faulting them in costs more than the job.
    """
    words = getattr(_per_thread, "words", None)
    if words is None or len(words) < count:
        words = np.empty(count, np.uint32)
        if count <= _KEPT_SCRATCH_WORDS:
            _per_thread.words = words
    return words[:count]


@kernel
def _bits(count: int) -> int:
    """The bits that hold any number below `count`."""
    bits = 0
    while 1 << bits < count:
        bits += 1
    return bits


@kernel
def _cells(values: np.ndarray, pattern: np.ndarray, cells: np.ndarray) -> None:
    """Each value's cell along its own axis, or -1.

    `pattern` repeats the geometry for every point, so this is one contiguous loop that vectorises.
    """
    lower, size, count = pattern[0], pattern[1], pattern[2]
    for i in range(len(values)):
        # A true division: a reciprocal would move points that lie near a face.
        cell = (values[i] - lower[i]) / size[i]
        inside = (cell >= np.float32(0)) & (cell < count[i])
        cells[i] = np.int32(cell if inside else np.float32(-1))


@kernel
def _number_voxels(
    points: np.ndarray,
    geometry: np.ndarray,
    table: np.ndarray,
    voxel_keys: np.ndarray,
    rows: np.ndarray,
    voxels: np.ndarray,
) -> tuple[int, np.ndarray]:
    """`table` holds a voxel's number or 0, and `voxel_keys` each voxel's packed z, y, x."""
    total, width = points.shape
    values = points.reshape(-1)
    capacity = len(voxel_keys) - 1
    y_shift = _bits(int(geometry[2, 0]))
    z_shift = y_shift + _bits(int(geometry[2, 1]))
    hash_shift, last_slot = np.uint64(64 - _bits(len(table))), np.uint64(len(table) - 1)
    pattern = np.ones((3, _BLOCK * width), np.float32)
    for part in range(3):
        for i in range(min(_BLOCK, total)):
            for axis in range(3):
                pattern[part, i * width + axis] = geometry[part, axis]
    cells = np.empty(_BLOCK * width, np.int32)
    point_cells = cells.reshape(_BLOCK, width)
    keys = np.empty(_BLOCK, np.int64)
    block_rows = np.empty(_BLOCK, np.uint32)
    count, kept = np.int64(0), 0

    for start in range(0, total, _BLOCK):
        size = min(_BLOCK, total - start)
        _cells(values[start * width : (start + size) * width], pattern, cells)
        found = 0
        for i in range(size):
            x, y, z = point_cells[i, 0], point_cells[i, 1], point_cells[i, 2]
            key = np.int64(x) | np.int64(y) << y_shift | np.int64(z) << z_shift
            keys[np.uint64(found)], block_rows[np.uint64(found)] = key, start + i
            found += key >= 0  # A cell of -1 sets every higher bit.

        if len(table) > _CACHED_SLOTS:
            # Independent reads overlap their cache misses, which the search below cannot do.
            for i in range(found):
                voxel_keys[0] ^= table[(np.uint64(keys[i]) * _FIBONACCI) >> hash_shift]
        for i in range(found):
            key = keys[i]
            slot = (np.uint64(key) * _FIBONACCI) >> hash_shift
            voxel = np.int64(table[slot])
            voxel_keys[0] = key  # An empty slot now ends the search just as a match does.
            while voxel_keys[np.uint64(voxel)] != key:
                slot = (slot + np.uint64(1)) & last_slot
                voxel = np.int64(table[slot])
            if count < capacity:
                opens = np.int64(voxel == 0)
                voxel_keys[np.uint64(count + 1)] = key
                count += opens
                voxel |= count & -opens
                table[slot] = voxel
            rows[np.uint64(kept)], voxels[np.uint64(kept)] = block_rows[i], voxel
            kept += voxel != 0

    coords = np.empty((count, 3), np.int32)
    for i in range(count):
        key = voxel_keys[i + 1]
        coords[i, 0] = key >> z_shift
        coords[i, 1] = (key & ((1 << z_shift) - 1)) >> y_shift
        coords[i, 2] = key & ((1 << y_shift) - 1)
    return kept, coords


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

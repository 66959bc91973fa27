"""The voxel that each point lies in, in one pass."""

import numpy as np

from ascend3d.cpu.parallel import kernel


def locate_points(
    points: np.ndarray, lengths: np.ndarray, scales: np.ndarray, shifts: np.ndarray, rounding: float
) -> np.ndarray | None:
    """`floor(point * scale + shift + rounding)` as int32 (N, 4), with each point's grid in front.

    Grid g has `lengths[g]` points. Each step is rounded to the points' dtype. The result is None if
    a coordinate is NaN or beyond int32.
    """
    voxels = np.empty((len(points), 4), np.int32)
    fits = _locate(voxels, points, lengths, scales, shifts, points.dtype.type(rounding))
    return voxels if fits else None


@kernel(_nrt=False)
def _locate(
    voxels: np.ndarray,
    points: np.ndarray,
    lengths: np.ndarray,
    scales: np.ndarray,
    shifts: np.ndarray,
    rounding: float,
) -> bool:
    first = 0
    for grid in range(len(lengths)):
        for at in range(first, first + lengths[grid]):
            row = np.uint64(at)
            voxels[row, 0] = grid
            for axis in range(3):
                cell = np.floor(
                    points[row, axis] * scales[grid, axis] + shifts[grid, axis] + rounding
                )
                if not -(2.0**31) <= cell < 2.0**31:
                    return False
                voxels[row, 1 + axis] = cell
        first += lengths[grid]
    return True

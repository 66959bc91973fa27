"""Voxelisation and the pillar scatter, one point at a time."""

from collections.abc import Sequence

import numpy as np


def dynamic_voxelize(
    points: np.ndarray,
    voxel_size: Sequence[float],
    point_cloud_range: Sequence[float],
    max_voxels: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's voxel or -1, int64 (N,), and the voxels' z, y, x, int32 (V, 3)."""
    size = np.asarray(voxel_size, np.float32)
    lower, upper = np.asarray(point_cloud_range, np.float32).reshape(2, 3)
    grid = np.floor(((upper - lower) / size).astype(np.float64) + 0.5)
    with np.errstate(over="ignore", invalid="ignore"):
        cells = np.floor((points[:, :3].astype(np.float32) - lower) / size)
    inside = ((cells >= 0) & (cells < grid)).all(axis=1)

    numbers: dict[tuple[float, ...], int] = {}
    point_voxel = np.full(len(points), -1, np.int64)
    for row, (x, y, z) in zip(np.flatnonzero(inside), cells[inside].tolist(), strict=True):
        if max_voxels is None or len(numbers) < max_voxels:
            numbers.setdefault((z, y, x), len(numbers))
        point_voxel[row] = numbers.get((z, y, x), -1)
    return point_voxel, np.array(list(numbers), np.int32).reshape(-1, 3)


def voxelize(
    points: np.ndarray,
    voxel_size: Sequence[float],
    point_cloud_range: Sequence[float],
    max_points_per_voxel: int,
    max_voxels: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """float32 voxels (V, P, C), int32 z, y, x (V, 3) and int32 counts (V,)."""
    point_voxel, coords = dynamic_voxelize(points, voxel_size, point_cloud_range, max_voxels)
    voxels = np.zeros((len(coords), max_points_per_voxel, points.shape[1]), np.float32)
    counts = [0] * len(coords)
    for row, voxel in enumerate(point_voxel.tolist()):
        if voxel >= 0 and counts[voxel] < max_points_per_voxel:
            voxels[voxel, counts[voxel]] = points[row]
            counts[voxel] += 1
    return voxels, coords, np.array(counts, np.int32)


def scatter_pillars(
    features: np.ndarray, coords: np.ndarray, batch_size: int, grid_size: Sequence[int]
) -> np.ndarray:
    """The map (B, C * nz, ny, nx) of features (V, C) at (sample, z, y, x); sample < 0 pads."""
    nx, ny, nz = grid_size
    channels = features.shape[1]
    canvas = np.zeros((batch_size, channels, nz, ny, nx), features.dtype)
    for feature, (sample, z, y, x) in zip(features, coords.astype(int), strict=True):
        if sample >= 0:
            canvas[sample, :, z, y, x] = feature
    return canvas.reshape(batch_size, channels * nz, ny, nx)

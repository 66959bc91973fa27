"""The ball query, as its definition reads."""

import numpy as np


def ball_query(
    xyz: np.ndarray, center_xyz: np.ndarray, min_radius: float, max_radius: float, sample_num: int
) -> np.ndarray:
    """`ascend3d.ball_query` on NumPy arrays."""
    points, centers = xyz.astype(np.float32), center_xyz.astype(np.float32)
    indices = np.zeros((*centers.shape[:2], sample_num), np.int32)
    with np.errstate(all="ignore"):
        min_r2 = np.float32(min_radius) * np.float32(min_radius)
        max_r2 = np.float32(max_radius) * np.float32(max_radius)
        for m, b in np.ndindex(*centers.shape[:2]):
            dx, dy, dz = centers[m, b, :, None] - points[b]
            d2 = (dx * dx + dy * dy) + dz * dz
            hits = np.flatnonzero((d2 == 0) | ((min_r2 <= d2) & (d2 < max_r2)))[:sample_num]
            if len(hits):
                indices[m, b] = hits[0]
                indices[m, b, : len(hits)] = hits
    return indices

"""Nearest neighbours, by sorting every distance."""

import numpy as np


def knn(
    k: int, xyz: np.ndarray, center_xyz: np.ndarray | None = None, transposed: bool = False
) -> np.ndarray:
    """The k points of `xyz` (B, N, 3) nearest to each centre (B, M, 3), as int32 (B, k, M)."""
    if center_xyz is None:
        center_xyz = xyz
    if transposed:
        xyz, center_xyz = xyz.swapaxes(1, 2), center_xyz.swapaxes(1, 2)
    return _nearest(k, xyz, center_xyz)[1].swapaxes(1, 2)


def three_nn(target: np.ndarray, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices, (B, M, 3), of the three `source` points nearest to each `target`."""
    d2, idx = _nearest(3, source, target)
    return np.sqrt(d2), idx


def _nearest(k: int, xyz: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A neighbour is at a finite distance. A slot without one holds infinity and index 0."""
    xyz, centers = xyz.astype(np.float32), centers.astype(np.float32)
    distances = np.full((*centers.shape[:2], k), np.inf, np.float32)
    idx = np.zeros(distances.shape, np.int32)
    for b, m in np.ndindex(centers.shape[:2]):
        with np.errstate(invalid="ignore", over="ignore"):
            dx, dy, dz = (xyz[b] - centers[b, m]).T
            d2 = (dx * dx + dy * dy) + dz * dz
        order = np.argsort(d2, kind="stable")[:k]
        order = order[np.isfinite(d2[order])]
        distances[b, m, : len(order)] = d2[order]
        idx[b, m, : len(order)] = order
    return distances, idx

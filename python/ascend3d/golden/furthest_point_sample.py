"""Farthest point sampling, one pick at a time."""

from collections.abc import Callable
from functools import partial

import numpy as np


def furthest_point_sample(points_xyz: np.ndarray, num_points: int) -> np.ndarray:
    """Sample (B, N, 3) clouds; returns int32 (B, num_points).

    A point with a NaN or infinite coordinate counts as picked already, and lowers no distance.
    """
    idx = np.zeros((len(points_xyz), num_points), np.int32)
    for picks, cloud in zip(idx, points_xyz.astype(np.float32), strict=True):
        nearest = np.where(np.isfinite(cloud).all(axis=1), np.inf, 0)
        _pick(picks, nearest, partial(_squared_distances, cloud))
    return idx


def furthest_point_sample_with_dist(points_dist: np.ndarray, num_points: int) -> np.ndarray:
    """Sample by (B, N, N) distances, row p being those from point p; returns int32 (B, num_points).

    A NaN lowers no distance.
    """
    idx = np.zeros((len(points_dist), num_points), np.int32)
    for picks, distances in zip(idx, points_dist, strict=True):
        _pick(picks, np.full(len(distances), np.inf), distances.__getitem__)
    return idx


def _pick(
    picks: np.ndarray, nearest: np.ndarray, distances_from: Callable[[int], np.ndarray]
) -> None:
    for step in range(1, len(picks)):
        nearest = np.fmin(nearest, distances_from(picks[step - 1]))  # fmin passes over NaN
        picks[step] = np.argmax(nearest)  # the first of equals


def _squared_distances(cloud: np.ndarray, pick: int) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        dx, dy, dz = (cloud - cloud[pick]).T
        return (dx * dx + dy * dy) + dz * dz

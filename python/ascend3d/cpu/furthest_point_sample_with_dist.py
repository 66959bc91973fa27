"""Farthest point sampling by a matrix of distances, or by features: a full pass for each pick."""

import numpy as np
import torch
from torch import Tensor

from ascend3d.cpu.parallel import kernel, parallel_for
from ascend3d.memory import require_memory


def furthest_point_sample_with_dist(table: Tensor, num_points: int, is_features: bool) -> Tensor:
    """(B, N, N) distances or (B, C, N) features to (B, num_points) int32."""
    require_memory(4 * len(table) * num_points, f"a sample of num_points = {num_points}")
    idx = np.zeros((len(table), num_points), np.int32)
    values = np.ascontiguousarray(table.numpy(force=True))
    if values.size:
        parallel_for(_sample_clouds, len(values), values, is_features, idx)
    return torch.from_numpy(idx)


@kernel
def _sample_clouds(lo: int, hi: int, table: np.ndarray, is_features: bool, idx: np.ndarray) -> None:
    nearest = np.empty(table.shape[2], table.dtype)
    computed = np.empty_like(nearest)
    for cloud in range(lo, hi):
        nearest[:] = np.inf
        if is_features:
            for channel in table[cloud]:
                for i in range(len(nearest)):
                    nearest[i] = nearest[i] if np.isfinite(channel[i]) else 0
        pick = 0
        for step in range(1, idx.shape[1]):
            if is_features:
                _feature_distances(table[cloud], pick, computed)
            distances = computed if is_features else table[cloud, pick]
            for i in range(len(nearest)):
                nearest[i] = distances[i] if distances[i] < nearest[i] else nearest[i]
            pick, farthest = 0, nearest[0]
            for i in range(len(nearest)):
                if nearest[i] > farthest:
                    pick, farthest = i, nearest[i]
            idx[cloud, step] = pick


@kernel
def _feature_distances(features: np.ndarray, pick: int, distances: np.ndarray) -> None:
    distances[:] = 0
    for channel in features:
        origin = channel[pick]
        for i in range(len(distances)):
            offset = channel[i] - origin
            distances[i] += offset * offset

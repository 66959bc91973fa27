"""The voxels that the sparse benchmarks convolve."""

import numpy as np
import torch

from ascend3d.data import voxelize
from benchmarks.harness import street_scan

SECOND_SHAPE = [41, 1600, 1408]
SECOND_VOXELS = 40_000


def second_indices(shuffled: bool, frame: int = 1) -> torch.Tensor:
    """A street scan under SECOND's settings, as int32 [batch, z, y, x] in first-seen order."""
    points = street_scan(frame)
    if shuffled:
        points = np.random.default_rng(0).permutation(points)
    _, zyx, _ = voxelize(points, (0.05, 0.05, 0.1), (0, -40, -3, 70.4, 40, 1), 5, SECOND_VOXELS)
    return torch.from_numpy(np.pad(zyx, ((0, 0), (1, 0))))

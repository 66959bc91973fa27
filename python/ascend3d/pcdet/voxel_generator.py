"""The voxeliser that OpenPCDet's own `DataProcessor` looks for in `spconv.utils`."""

from dataclasses import dataclass

import numpy as np

from ascend3d.data.voxels import Numbers, voxelize


@dataclass(frozen=True)
class VoxelGenerator:
    """Of the interfaces that OpenPCDet tries, the one that needs no tensor type from cumm."""

    voxel_size: Numbers
    point_cloud_range: Numbers
    max_num_points: int
    max_voxels: int

    def generate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return voxelize(
            points, self.voxel_size, self.point_cloud_range, self.max_num_points, self.max_voxels
        )

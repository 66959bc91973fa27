"""From a LiDAR file to a batch: readers, voxelisation, OpenPCDet's processor and offsets."""

from ascend3d.data.batching import collate
from ascend3d.data.config import load_config
from ascend3d.data.offsets import batch2offset, bincount2offset, offset2batch, offset2bincount
from ascend3d.data.pillars import scatter_pillars
from ascend3d.data.processor import DataProcessor
from ascend3d.data.readers import read_points
from ascend3d.data.voxels import dynamic_voxelize, voxelize

__all__ = [
    "DataProcessor",
    "batch2offset",
    "bincount2offset",
    "collate",
    "dynamic_voxelize",
    "load_config",
    "offset2batch",
    "offset2bincount",
    "read_points",
    "scatter_pillars",
    "voxelize",
]

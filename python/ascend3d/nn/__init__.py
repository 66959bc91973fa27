"""Layers built on the operators."""

from ascend3d.nn.pointnet import FeaturePropagation, MultiScaleSetAbstraction, SetAbstraction
from ascend3d.nn.voxel_conv import VoxelConv1d, VoxelConv2d, VoxelConv3d

__all__ = [
    "FeaturePropagation",
    "MultiScaleSetAbstraction",
    "SetAbstraction",
    "VoxelConv1d",
    "VoxelConv2d",
    "VoxelConv3d",
]

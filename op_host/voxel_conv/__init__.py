"""Declaration and tiling of VoxelConv."""

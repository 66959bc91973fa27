"""What the PointPillars and VoxelNet examples share."""

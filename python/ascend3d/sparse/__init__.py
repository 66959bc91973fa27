"""Sparse voxel grids."""

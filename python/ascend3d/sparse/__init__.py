"""Sparse voxel grids and sparse convolution, under fVDB's names.

A `GridBatch` holds where the voxels are, a `JaggedTensor` their features, and a `VDBTensor` both.
"""

from ascend3d.sparse import nn
from ascend3d.sparse.builders import (
    sparse_grid_from_dense,
    sparse_grid_from_ijk,
    sparse_grid_from_mesh,
    sparse_grid_from_nearest_voxels_to_points,
    sparse_grid_from_points,
)
from ascend3d.sparse.grid import GridBatch
from ascend3d.sparse.jagged import JaggedTensor
from ascend3d.sparse.neighbor_table import NeighborTable
from ascend3d.sparse.storage import load, save
from ascend3d.sparse.vdb_tensor import VDBTensor, jcat

__all__ = [
    "GridBatch",
    "JaggedTensor",
    "NeighborTable",
    "VDBTensor",
    "jcat",
    "load",
    "nn",
    "save",
    "sparse_grid_from_dense",
    "sparse_grid_from_ijk",
    "sparse_grid_from_mesh",
    "sparse_grid_from_nearest_voxels_to_points",
    "sparse_grid_from_points",
]

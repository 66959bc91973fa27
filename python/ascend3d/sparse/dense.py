"""The methods of `GridBatch` that move features between voxels and dense tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ascend3d.arguments import require_tensor
from ascend3d.compiling import uncompiled
from ascend3d.memory import require_memory
from ascend3d.sparse.coordinates import bounding_box
from ascend3d.sparse.geometry import per_axis
from ascend3d.sparse.jagged import JaggedTensor

if TYPE_CHECKING:
    from ascend3d.sparse.grid import GridBatch, PerAxis, Rows


@uncompiled
def read_into_dense(
    self: GridBatch, sparse_data: Rows, min_coord: Any = None, grid_size: PerAxis | None = None
) -> Tensor:
    """The features in a box, as a channels-last (B, X, Y, Z, ...) tensor with zeros between.

    The box starts at `min_coord`, three ints or three per grid, and by default it is
    `total_bbox`. Voxels outside it are left out.
    """
    values = self.checked_rows("sparse_data", sparse_data).jdata
    low, high = bounding_box(self.topology.voxels)
    corners = _corners(self, "min_coord", low if min_coord is None else min_coord)
    if grid_size is None:
        size = (np.array(high) + 1 - corners).max(0, initial=0).tolist()
    else:
        size = per_axis("grid_size", grid_size, 0)
    shape = (len(self), *size, *values.shape[1:])
    if values.is_cpu:
        require_memory(math.prod(shape) * values.itemsize, f"the dense tensor of shape {shape}")
    rows, cells = _cells(self, corners, size, values.device)
    dense = values.new_zeros(shape)
    dense[cells] = values.index_select(0, rows)
    return dense


@uncompiled
def read_from_dense(self: GridBatch, dense_data: Tensor, dense_origins: Any = 0) -> JaggedTensor:
    """Each voxel's row of a (B, X, Y, Z, ...) tensor, or zeros for a voxel outside it.

    `dense_origins` is the voxel of `dense_data[b, 0, 0, 0]`: three ints, or three per grid.
    """
    require_tensor("dense_data", dense_data)
    if dense_data.dim() < 4 or len(dense_data) != len(self):
        raise ValueError(
            f"dense_data must have shape ({len(self)}, X, Y, Z, ...), got {tuple(dense_data.shape)}"
        )
    corners = _corners(self, "dense_origins", dense_origins)
    rows, cells = _cells(self, corners, dense_data.shape[1:4], dense_data.device)
    values = dense_data.new_zeros(self.total_voxels, *dense_data.shape[4:])
    values[rows] = dense_data[cells]
    return self.jagged_like(values)


def _corners(grid: GridBatch, name: str, value: Any) -> np.ndarray:
    """One coordinate for all grids, or one for each, as int64 (B, 3)."""
    value = value.tolist() if hasattr(value, "tolist") else value
    is_per_grid = (
        isinstance(value, (list, tuple))
        and len(value) == len(grid)
        and all(hasattr(each, "__len__") for each in value)
    )
    rows = value if is_per_grid else [value] * len(grid)
    return np.array([per_axis(name, row) for row in rows], np.int64).reshape(-1, 3)


def _cells(
    grid: GridBatch, corners: np.ndarray, size: Sequence[int], device: torch.device
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """The rows of the voxels within each grid's box, and their indices in a dense batch."""
    cells = grid.topology.voxels.astype(np.int64)
    cells[:, 1:] -= corners[cells[:, 0]]
    (rows,) = np.nonzero(((cells[:, 1:] >= 0) & (cells[:, 1:] < size)).all(1))
    return torch.from_numpy(rows).to(device), torch.from_numpy(cells[rows]).to(device).unbind(1)

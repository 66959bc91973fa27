"""Pillar features onto the bird's-eye map."""

from collections.abc import Sequence

import numpy as np
import torch

from ascend3d.arguments import as_count, require_same_device, require_tensor
from ascend3d.compiling import is_tracing
from ascend3d.memory import host_zeros, require_memory


def scatter_pillars(
    features: torch.Tensor,
    coords: torch.Tensor,
    batch_size: int,
    grid_size: Sequence[int] | np.ndarray,
) -> torch.Tensor:
    """Writes each pillar's features into its cell of a map of zeros.

    It is made of PyTorch operators with static shapes, so it runs on any device, compiles, exports
    to ONNX as one ScatterND, and is differentiable in `features`.

    Args:
        features: (V, C), of any dtype.
        coords: (V, 4) sample, z, y, x, as `collate` gives them: integers, or the whole floats that
            OpenPCDet makes of them. No cell may come twice. A row whose sample is negative is
            padding, and is ignored.
        batch_size: The number of samples, empty ones included.
        grid_size: The cells along x, y and z, as `DataProcessor.grid_size`.

    Returns:
        (batch_size, C * nz, ny, nx); feature c of level z is channel c * nz + z.

    Raises:
        ValueError: A shape is wrong or, on the CPU, a cell is outside the grid or comes twice.
    """
    require_tensor("features", features)
    require_tensor("coords", coords)
    if coords.is_complex() or coords.dtype == torch.bool:
        raise TypeError(f"coords must hold whole numbers, got {coords.dtype}")
    require_same_device("coords", coords, "features", features)
    if not hasattr(grid_size, "__len__") or len(grid_size) != 3:
        raise ValueError(f"grid_size must be the cells along x, y and z, got {grid_size}")
    nx, ny, nz = (as_count("grid_size", size) for size in grid_size)
    tracing = is_tracing()
    if not tracing:
        batch_size = as_count("batch_size", batch_size, minimum=0)
        if features.ndim != 2 or coords.shape != (len(features), 4):
            raise ValueError(
                "features and coords must have shapes (V, C) and (V, 4), "
                f"got {tuple(features.shape)} and {tuple(coords.shape)}"
            )
    count, channels = features.shape
    volume = nz * ny * nx
    indices = coords.long()
    sample = indices[:, 0]
    cell = (indices[:, 1] * ny + indices[:, 2]) * nx + indices[:, 3]
    if features.is_cpu and not tracing:
        _check_cells(coords, (batch_size, nz, ny, nx))
        size = batch_size * channels * volume * features.element_size()
        require_memory(size, f"a map with batch_size {batch_size} and grid_size {nx} x {ny} x {nz}")
        # Writing columns in place saves transposing a map that is mostly zeros.
        if count and sample.min() < 0:
            sample, cell, features = (each[sample >= 0] for each in (sample, cell, features))
        canvas = host_zeros((batch_size, channels, volume), features.dtype)
        canvas[sample, :, cell] = features
    else:
        # A device moves whole rows best. Each padding row gets a spare row of its own.
        cells = batch_size * volume
        spare = torch.arange(count, device=features.device) + cells
        row = torch.where(sample < 0, spare, sample * volume + cell)
        rows = features.new_zeros(cells + count, channels).index_put((row,), features)
        canvas = rows[:cells].reshape(batch_size, volume, channels).transpose(1, 2).contiguous()
    return canvas.reshape(batch_size, channels * nz, ny, nx)


def _check_cells(coords: torch.Tensor, limits: tuple[int, int, int, int]) -> None:
    values = coords.detach().double().numpy()
    rows = np.flatnonzero(~(values[:, 0] < 0))
    cells = values.take(rows, axis=0).T.copy()
    bounds = np.array(limits)[:, None]
    valid = ((cells >= 0) & (cells < bounds) & (cells == np.floor(cells))).all(axis=0)
    if not valid.all():
        row = rows[valid.argmin()]
        raise ValueError(
            f"coords must be whole (sample, z, y, x) below {limits}, "
            f"got coords[{row}] = {coords[row].tolist()}"
        )
    keys = np.sort(np.ravel_multi_index(tuple(cells.astype(np.int64)), np.maximum(limits, 1)))
    if (repeated := keys[1:][keys[1:] == keys[:-1]]).size:
        cell = [int(index) for index in np.unravel_index(repeated[0], limits)]
        raise ValueError(f"coords must name each cell once, got {cell} more than once")

"""Conversions between the three descriptions of stacked clouds.

For clouds of 4, 5 and 3 points, `bincount` is [4, 5, 3], `offset` is its running sum [4, 9, 12],
and `batch` gives each point's cloud: [0, 0, 0, 0, 1, 1, 1, 1, 1, 2, 2, 2].

Values are checked on the CPU only: on a device, or in a compiled graph, a check would stall it.
"""

from typing import TypeVar

import numpy as np
import torch

from ascend3d.arguments import as_count, require_integers
from ascend3d.memory import require_memory

Indices = TypeVar("Indices", torch.Tensor, np.ndarray)


def offset2bincount(offset: Indices, num_points: int | None = None) -> Indices:
    """The number of points in each cloud.

    Args:
        offset: (B,) integers, the end of each cloud. An empty cloud repeats the value before it.
        num_points: The number of stacked points, if the last offset is to be checked against it.

    Returns:
        int64 (B,): an array for an array, else a tensor on `offset`'s device.

    Raises:
        ValueError: On the CPU, `offset` is negative, decreases, or does not end at `num_points`.
    """
    return _like(offset, _counts(_as_vector("offset", offset), num_points))


def bincount2offset(bincount: Indices) -> Indices:
    """The end of each cloud: the running sum of `bincount`, (B,) integers.

    Returns:
        int64 (B,): an array for an array, else a tensor on `bincount`'s device.

    Raises:
        ValueError: On the CPU, a count is negative.
    """
    counts = _as_vector("bincount", bincount)
    if _is_checked(counts) and (negative := np.flatnonzero(counts.numpy() < 0)).size:
        row = negative[0]
        raise ValueError(f"bincount must not be negative, got bincount[{row}] = {int(counts[row])}")
    return _like(bincount, counts.cumsum(0))


def offset2batch(offset: Indices, num_points: int | None = None) -> Indices:
    """The cloud that each point belongs to.

    Args:
        offset: (B,) integers, the end of each cloud. An empty cloud repeats the value before it.
        num_points: The number of stacked points. On the CPU the last offset is checked against
            it; on a device it saves reading that offset back.

    Returns:
        int64 (offset[-1],), ascending: an array for an array, else a tensor on `offset`'s device.

    Raises:
        ValueError: On the CPU, `offset` is negative, decreases, or does not end at `num_points`.
    """
    counts = _counts(_as_vector("offset", offset), num_points)
    if _is_checked(counts):
        total = int(counts.sum())
        require_memory(8 * total, f"the batch of an offset that ends at {total:,}")
    return _like(offset, torch.repeat_interleave(counts, output_size=num_points))


def batch2offset(batch: Indices, batch_size: int | None = None) -> Indices:
    """The end of each cloud, from the cloud that each point belongs to.

    Args:
        batch: (N,) integers, ascending.
        batch_size: The number of clouds. Without it, empty clouds at the end leave no trace.

    Returns:
        int64 (batch_size,) or (batch[-1] + 1,): an array for an array, else a tensor on `batch`'s
        device.

    Raises:
        ValueError: On the CPU, `batch` is negative, is not sorted, or reaches `batch_size`.
    """
    clouds = _as_vector("batch", batch)
    if _is_checked(clouds):
        _check_ascending("batch", clouds.numpy())
    if batch_size is None:
        batch_size = int(clouds[-1]) + 1 if len(clouds) else 0
    elif not torch.compiler.is_compiling():
        batch_size = as_count("batch_size", batch_size, minimum=0)
        if _is_checked(clouds) and len(clouds) and clouds[-1] >= batch_size:
            raise ValueError(f"batch must be below batch_size {batch_size}, got {int(clouds[-1])}")
    if _is_checked(clouds):
        require_memory(16 * batch_size, f"the offset of a batch of {batch_size:,} clouds")
    numbers = torch.arange(batch_size, device=clouds.device)
    return _like(batch, torch.searchsorted(clouds, numbers, right=True))


def _counts(ends: torch.Tensor, num_points: int | None) -> torch.Tensor:
    if _is_checked(ends):
        _check_ascending("offset", ends.numpy())
        last = int(ends[-1]) if len(ends) else 0
        if num_points is not None and last != as_count("num_points", num_points, minimum=0):
            raise ValueError(
                f"the last offset must equal the number of points, {num_points}, got {last}; "
                "offset is the running sum of the clouds' sizes"
            )
    return torch.diff(ends, prepend=ends.new_zeros(1))


def _check_ascending(name: str, values: np.ndarray) -> None:
    if len(values) and values[0] < 0:
        raise ValueError(f"{name} must not be negative, got {name}[0] = {values[0]}")
    falls = values[1:] < values[:-1]
    if falls.any():
        row = falls.argmax() + 1
        raise ValueError(
            f"{name} must be sorted and never decrease, got {name}[{row}] = {values[row]} "
            f"after {values[row - 1]}"
        )


def _is_checked(values: torch.Tensor) -> bool:
    return values.is_cpu and not torch.compiler.is_compiling()


def _as_vector(name: str, values: torch.Tensor | np.ndarray) -> torch.Tensor:
    if isinstance(values, np.ndarray):
        if values.dtype.kind not in "iu":
            raise TypeError(f"{name} must hold integers, got {values.dtype}")
        values = torch.from_numpy(values.astype(np.int64))
    elif not isinstance(values, torch.Tensor):
        raise TypeError(f"{name} must be a tensor or an array, got {type(values).__name__}")
    require_integers(name, values)
    if values.ndim != 1:
        raise ValueError(f"{name} must have one dimension, got shape {tuple(values.shape)}")
    return values.long().contiguous()


def _like(given: Indices, result: torch.Tensor) -> Indices:
    if isinstance(given, np.ndarray):
        return result.numpy()
    return result

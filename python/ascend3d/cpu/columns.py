"""Gathering columns of (B, C, N) float32 features, with or without weights, and its adjoint.

PyTorch's `gather` and `scatter_add` read the indices again for every channel, and wait on each sum
where a ball repeats an index. These loops take a few channels at a time, which avoids both.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ascend3d.cpu.parallel import kernel, parallel_for
from ascend3d.memory import require_memory

_CHANNELS = 4
_ELEMENTS_PER_THREAD = 1 << 14


def gather_columns(features: Tensor, indices: Tensor, weight: Tensor | None) -> Tensor | None:
    """Features at (B, ...) indices, as (B, C, ...); None if an index is out of range.

    With a float32 `weight`, both are (B, M, 3), and the result is the (B, C, M) weighted sums.
    """
    columns = np.ascontiguousarray(indices.numpy(), np.int64).view(np.uint64)
    if not _all_below(columns.reshape(-1), features.shape[2]):
        return None
    if features.requires_grad and torch.is_grad_enabled():
        return _Gather.apply(features, indices, weight, columns)
    return _forward(features, columns, weight)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, indices: Tensor, weight: Tensor | None, columns: np.ndarray
    ) -> Tensor:
        ctx.save_for_backward(indices, weight)  # So that autograd notices an edit to either.
        ctx.columns, ctx.shape = columns, features.shape
        return _forward(features, columns, weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        indices, weight = ctx.saved_tensors
        if not gradient.requires_grad and torch._C._has_storage(gradient):
            return _run(_scatter_add, gradient, ctx.columns, weight, ctx.shape), None, None, None
        # A second derivative, or a batch of gradients under `vmap`.
        spread = gradient if weight is None else gradient.unsqueeze(3) * weight.unsqueeze(1)
        spread = spread.reshape(*ctx.shape[:2], -1)
        where = indices.flatten(1).long().unsqueeze(1).expand_as(spread)
        return gradient.new_zeros(ctx.shape).scatter_add(2, where, spread), None, None, None


def _forward(features: Tensor, columns: np.ndarray, weight: Tensor | None) -> Tensor:
    places = columns.shape[1:] if weight is None else columns.shape[1:2]
    return _run(_gather, features, columns, weight, (*features.shape[:2], *places))


def _run(
    loop: Any, source: Tensor, columns: np.ndarray, weight: Tensor | None, shape: tuple[int, ...]
) -> Tensor:
    clouds, channels = shape[:2]
    require_memory(4 * channels * columns.size, "the gathered features")
    target = np.empty(shape, np.float32)  # NumPy asks for huge pages, which PyTorch does not.
    parallel_for(
        loop,
        clouds * -(-channels // _CHANNELS),
        np.ascontiguousarray(source.numpy(force=True)).reshape(clouds, channels, -1),
        columns.reshape(clouds, -1),
        None if weight is None else np.ascontiguousarray(weight.numpy(force=True)),
        target.reshape(clouds, channels, -1),
        grain=_ELEMENTS_PER_THREAD * clouds // (_CHANNELS * columns.size),
    )
    return torch.from_numpy(target)


@kernel
def _all_below(columns: np.ndarray, size: int) -> bool:
    highest = np.uint64(0)
    for i in range(len(columns)):
        highest = max(highest, columns[i])
    return bool(highest < np.uint64(size))


@kernel
def _gather(
    lo: int, hi: int, source: np.ndarray, columns: np.ndarray, weight: Any, target: np.ndarray
) -> None:
    for job in range(lo, hi):
        cloud, block = divmod(job, -(-source.shape[1] // _CHANNELS))
        first, at = block * _CHANNELS, columns[cloud]
        read, write = source[cloud, first:], target[cloud, first:]
        # A short last block does its last channel again, so that the loop's length is constant.
        last = np.uintp(len(read) - 1)
        for i in range(write.shape[1]):
            for lane in range(_CHANNELS):
                channel = min(np.uintp(lane), last)
                if weight is None:
                    write[channel, i] = read[channel, at[i]]
                else:
                    write[channel, i] = (
                        read[channel, at[np.uintp(3 * i)]] * weight[cloud, i, 0]
                        + read[channel, at[np.uintp(3 * i + 1)]] * weight[cloud, i, 1]
                        + read[channel, at[np.uintp(3 * i + 2)]] * weight[cloud, i, 2]
                    )


@kernel
def _scatter_add(
    lo: int, hi: int, source: np.ndarray, columns: np.ndarray, weight: Any, target: np.ndarray
) -> None:
    sums = np.empty((target.shape[2], _CHANNELS), np.float32)
    for job in range(lo, hi):
        cloud, block = divmod(job, -(-source.shape[1] // _CHANNELS))
        first, at = block * _CHANNELS, columns[cloud]
        read, write = source[cloud, first:], target[cloud, first : first + _CHANNELS]
        last = np.uintp(len(read) - 1)
        sums[:] = 0
        for i in range(read.shape[1]):
            for corner in range(1 if weight is None else 3):
                column = at[i] if weight is None else at[np.uintp(3 * i + corner)]
                share = np.float32(1) if weight is None else weight[cloud, i, corner]
                for lane in range(_CHANNELS):
                    sums[column, lane] += read[min(np.uintp(lane), last), i] * share
        for channel in range(len(write)):
            for column in range(len(sums)):
                write[channel, column] = sums[column, channel]

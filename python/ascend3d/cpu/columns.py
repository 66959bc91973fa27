"""Gathering columns of (B, C, N) float32 features, and its adjoint.

PyTorch's `gather` and `scatter_add` read the indices again for every channel, and wait on each sum
where a ball repeats an index. These loops take a few channels at a time, which avoids both.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ascend3d.cpu.parallel import kernel, parallel_for

_CHANNELS = 4


class GatherColumns(torch.autograd.Function):
    """(B, C, N) at int64 (B, M) to (B, C, M). The caller has checked the indices."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, columns: Tensor) -> Tensor:
        ctx.save_for_backward(columns)
        ctx.size = features.shape[2]
        return _run(_gather, features, columns, columns.shape[1])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (columns,) = ctx.saved_tensors
        if not gradient.requires_grad and torch._C._has_storage(gradient):
            return _run(_scatter_add, gradient, columns, ctx.size), None
        # A second derivative, or a batch of gradients under `vmap`.
        zeros = gradient.new_zeros((*gradient.shape[:2], ctx.size))
        return zeros.scatter_add(2, columns.unsqueeze(1).expand_as(gradient), gradient), None


def _run(loop: Any, source: Tensor, columns: Tensor, size: int) -> Tensor:
    clouds, channels, _ = source.shape
    target = source.new_empty((clouds, channels, size))
    arrays = [np.ascontiguousarray(each.numpy(force=True)) for each in (source, columns)]
    blocks = -(-channels // _CHANNELS)
    parallel_for(
        loop, clouds * blocks, blocks, arrays[0], arrays[1].view(np.uint64), target.numpy()
    )
    return target


@kernel
def _gather(
    lo: int, hi: int, blocks: int, source: np.ndarray, columns: np.ndarray, target: np.ndarray
) -> None:
    for job in range(lo, hi):
        cloud, first = job // blocks, job % blocks * _CHANNELS
        read, write = source[cloud, first:], target[cloud, first:]
        if len(read) >= _CHANNELS:
            for i, column in enumerate(columns[cloud]):
                for channel in range(_CHANNELS):
                    write[channel, i] = read[channel, column]
        else:
            for channel in range(len(read)):
                for i, column in enumerate(columns[cloud]):
                    write[channel, i] = read[channel, column]


@kernel
def _scatter_add(
    lo: int, hi: int, blocks: int, source: np.ndarray, columns: np.ndarray, target: np.ndarray
) -> None:
    for job in range(lo, hi):
        cloud, first = job // blocks, job % blocks * _CHANNELS
        read, write = source[cloud, first:], target[cloud, first : first + _CHANNELS]
        write[:] = 0
        if len(read) >= _CHANNELS:
            for i, column in enumerate(columns[cloud]):
                for channel in range(_CHANNELS):
                    write[channel, column] += read[channel, i]
        else:
            for channel in range(len(read)):
                for i, column in enumerate(columns[cloud]):
                    write[channel, column] += read[channel, i]

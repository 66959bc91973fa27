"""Launches sparse_conv.cpp: a gather, a matmul and a scatter for each kernel offset."""

from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from ascend3d.chips import CHIPS
from ascend3d.sim import InOut, Output, run_kernel
from ascend3d.sparse import NeighborTable

_CHIP = CHIPS["ascend950"]


def gather_matmul_scatter(
    features: Tensor, weight: Tensor, table: NeighborTable, submanifold: bool
) -> Tensor:
    """The float16 convolution, inside `simulate("ascend950")`.

    Rows are moved by all vector cores. As in spconv, the centre of a submanifold kernel is one
    plain matmul. Empty offsets are skipped, and clearing the output is not counted.
    """
    channels, taps, _ = weight.shape
    launch = partial(run_kernel, Path(__file__).with_suffix(".cpp"), defines={"CHANNELS": channels})

    def multiply(rows: Tensor, tap: int) -> Tensor:
        arguments = [rows, weight[:, tap].contiguous(), Output(rows.shape, rows.dtype), len(rows)]
        return launch("matmul", arguments, blocks=_CHIP.cube_cores)[0]

    center = taps // 2 if submanifold else None
    y = (
        features.new_zeros(table.outputs, channels)
        if center is None
        else multiply(features, center)
    )
    pairs, starts = table.tensors()
    for tap, (first, last) in enumerate(starts[:, [0, -1]].tolist()):
        if tap != center and first < last:
            (inputs, outputs), count = pairs[first:last].t().contiguous(), last - first
            packed = Output((count, channels), torch.float16)
            (rows,) = launch("gather", [features, inputs, packed, count], blocks=_CHIP.vector_cores)
            arguments = [multiply(rows, tap), outputs, InOut(y), count]
            (y,) = launch("scatter", arguments, blocks=_CHIP.vector_cores)
    return y

"""SparseConv in built-in operators, for the chips and dtypes that its kernel does not take."""

import torch
from torch import Tensor

from ascend3d.op_kernel.sparse_conv import BLOCK_ROWS


def compute(
    features: Tensor, weight: Tensor, pairs: Tensor, starts: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Gather every output's neighbours side by side, then multiply once.

    No shape depends on the data, so this also serves as a graph. The price is a row of zeros for
    each missing neighbour.
    """
    channels, taps, depth = weight.shape
    rows = (starts.shape[1] - 1) * BLOCK_ROWS
    numbers = torch.arange(pairs.shape[0], dtype=torch.int32, device=pairs.device)
    tap = (numbers.unsqueeze(1) >= starts[:, -1]).sum(1)
    # Row 0 of the padded features stands for a missing neighbour.
    neighbors = pairs.new_zeros(rows * taps).scatter(
        0, pairs[:, 1].long() * taps + tap, pairs[:, 0] + 1
    )
    padded = torch.cat([features.new_zeros(1, depth), features])
    windows = padded.index_select(0, neighbors).reshape(rows, taps * depth)
    y = windows @ weight.reshape(channels, taps * depth).t()
    return y if bias is None else (y + bias).to(y.dtype)

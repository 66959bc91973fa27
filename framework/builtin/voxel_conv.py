"""VoxelConv as the built-in convolution."""

from collections.abc import Sequence

import torch
from torch import Tensor

STANDARD_IN_ONNX = True


def compute(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    tile_shape: Sequence[int],
    block_num: int,
) -> Tensor:
    """See `ascend3d.voxel_conv`. The tile and core caps concern our own kernel alone."""
    before, after = padding[::2], padding[1::2]
    if before != after:
        last_axis_first = [
            side for pair in zip(before[::-1], after[::-1], strict=True) for side in pair
        ]
        x, before = torch.nn.functional.pad(x, last_axis_first), [0] * len(before)
    if bias is not None and bias.dtype != x.dtype:
        bias = bias.to(x.dtype)
    convolve = (torch.conv1d, torch.conv2d, torch.conv3d)[len(stride) - 1]
    return convolve(x, weight, bias, stride, before, dilation, groups)

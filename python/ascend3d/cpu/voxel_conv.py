"""The dense convolution on the CPU, on PyTorch's fastest route for each dtype."""

from collections.abc import Sequence

import torch
from torch import Tensor


def split_padding(padding: Sequence[int]) -> tuple[list[int], list[int]]:
    """Split two-sided padding into what PyTorch's convolution takes, and the rest for its `pad`."""
    pairs = list(zip(padding[::2], padding[1::2], strict=True))
    surplus = [side - min(pair) for pair in reversed(pairs) for side in pair]
    return [min(pair) for pair in pairs], surplus


def widened(tensor: Tensor) -> Tensor:
    """On the CPU, where half-precision convolutions are very slow, `tensor` as float32."""
    return tensor.float() if tensor.device.type == "cpu" else tensor


def voxel_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    tile_shape: Sequence[int],
    block_num: int,
) -> Tensor:
    """See `ascend3d.voxel_conv`. The tile and core caps concern the Ascend kernel alone."""
    shared, surplus = split_padding(padding)
    padded = torch.constant_pad_nd(x, surplus) if any(surplus) else x
    y = torch.convolution(
        padded.float(),
        weight.float(),
        None if bias is None else bias.float(),
        stride,
        shared,
        dilation,
        False,
        [0] * len(stride),
        groups,
    )
    return y.to(x.dtype, memory_format=torch.contiguous_format).contiguous()

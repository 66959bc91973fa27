"""The dense convolution on the CPU, on PyTorch's fastest route for each dtype.

PyTorch's float16 convolution is a hundred times slower than its float32 one, so values are widened.
A large map goes through in slabs: full-size temporaries would cost more in page faults than the
arithmetic does.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ascend3d.memory import host_zeros

_SLAB_ELEMENTS = 1 << 20
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_HAS_BFLOAT16_DOT = torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def split_padding(padding: Sequence[int]) -> tuple[list[int], list[int]]:
    """Split two-sided padding into what PyTorch's convolution takes, and the rest for its `pad`."""
    pairs = list(zip(padding[::2], padding[1::2], strict=True))
    shared = [min(pair) for pair in pairs]
    surplus = [side - shared[axis] for axis in reversed(range(len(pairs))) for side in pairs[axis]]
    return shared, surplus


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
    native = _HAS_BFLOAT16_DOT and x.dtype == (x if bias is None else bias).dtype == torch.bfloat16
    dtype = torch.bfloat16 if native else torch.float32
    # Widening copies anyway, so it may as well give the layout that spares PyTorch a reordering.
    layout = torch.preserve_format
    if x.dtype != dtype and weight[0, 0].numel() > 1:
        layout = _CHANNELS_LAST.get(x.dim(), layout)
    weight = weight.to(dtype, memory_format=layout)
    bias = None if bias is None else bias.to(dtype).contiguous()

    def convolve(slab: Tensor, sides: Sequence[int]) -> Tensor:
        shared, surplus = split_padding(sides)
        slab = torch.constant_pad_nd(slab, surplus) if any(surplus) else slab
        slab = slab.to(dtype, memory_format=layout)
        if native:  # By name, because PyTorch's other routes round partial sums to bfloat16.
            return torch.mkldnn_convolution(slab, weight, bias, shared, stride, dilation, groups)
        zeros = [0] * len(stride)
        return torch.convolution(slab, weight, bias, stride, shared, dilation, False, zeros, groups)

    reach = [(taps - 1) * gap + 1 for taps, gap in zip(weight.shape[2:], dilation, strict=True)]
    size = [
        (x.shape[2 + axis] + padding[2 * axis] + padding[2 * axis + 1] - reach[axis]) // step + 1
        for axis, step in enumerate(stride)
    ]
    # Every slab reorders the weights again, and has to keep all threads busy.
    budget = max(_SLAB_ELEMENTS * torch.get_num_threads(), 4 * weight.numel())
    per_image = max(x.numel() // len(x), len(weight) * math.prod(size))
    if per_image * len(x) <= 4 * budget:
        return convolve(x, padding).to(x.dtype, memory_format=torch.contiguous_format).contiguous()

    y = host_zeros((len(x), len(weight), *size), x.dtype)
    images, rows = max(budget // per_image, 1), max(size[0] * budget // per_image, 1)
    for image in range(0, len(x), images):
        for row in range(0, size[0], rows):
            first = row * stride[0] - padding[0]
            end = first + (min(rows, size[0] - row) - 1) * stride[0] + reach[0]
            low, high = max(first, 0), min(end, x.shape[2])
            slab, sides = x[image : image + images, :, low:high], (low - first, end - high)
            if low >= high:  # The slab lies wholly in the padding.
                slab, sides = x.new_zeros(*slab.shape[:2], end - first, *x.shape[3:]), (0, 0)
            y[image : image + images, :, row : row + rows] = convolve(slab, (*sides, *padding[2:]))
    return y

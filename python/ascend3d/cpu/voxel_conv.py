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
_HAS_ONEDNN = torch.backends.mkldnn.is_available()
_HAS_BFLOAT16_DOT = _HAS_ONEDNN and torch.cpu._is_avx512_bf16_supported()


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
    weight = weight.to(dtype)
    bias = None if bias is None else bias.to(dtype).contiguous()

    def convolve(slab: Tensor, sides: Sequence[int]) -> Tensor:
        shared, surplus = split_padding(sides)
        slab = torch.constant_pad_nd(slab, surplus) if any(surplus) else slab
        slab = slab.to(dtype)
        # By name: PyTorch's other route rounds partial sums to bfloat16, and is several times
        # slower on a thin 3-D slab, for which PyTorch would choose it.
        if native or (_HAS_ONEDNN and slab.numel() >= _SLAB_ELEMENTS // 32):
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
    if per_image * len(x) <= 2 * budget:
        return convolve(x, padding).to(x.dtype, memory_format=torch.contiguous_format).contiguous()

    y = host_zeros((len(x), len(weight), *size), x.dtype)
    # Cut the longest axis, where slabs overlap least, but not the last, whose runs are contiguous.
    axis = max(range(max(len(size) - 1, 1)), key=size.__getitem__)
    dim, sides = 2 + axis, list(padding)
    images, rows = max(budget // per_image, 1), max(size[axis] * budget // per_image, 1)
    for image in range(0, len(x), images):
        source, target = x[image : image + images], y[image : image + images]
        for row in range(0, size[axis], rows):
            count = min(rows, size[axis] - row)
            first = row * stride[axis] - padding[2 * axis]
            end = first + (count - 1) * stride[axis] + reach[axis]
            low, high = max(first, 0), min(end, x.shape[dim])
            if low >= high:  # The slab lies wholly in the padding.
                slab = x.new_zeros(*source.shape[:dim], end - first, *source.shape[dim + 1 :])
                low, high = first, end
            else:
                slab = source.narrow(dim, low, high - low)
            sides[2 * axis : 2 * axis + 2] = low - first, end - high
            target.narrow(dim, row, count).copy_(convolve(slab, sides))
    return y

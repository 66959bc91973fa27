"""The dense convolution, as a sum over the filter's taps."""

from collections.abc import Sequence

import numpy as np


def voxel_conv(
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray | None = None,
    *,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    tile_shape: Sequence[int] | None = None,
    block_num: int | None = None,
) -> np.ndarray:
    """`ascend3d.voxel_conv` on NumPy arrays, summed in float64 and returned as float32."""
    axes = x.ndim - 2
    strides, dilations = np.broadcast_to(stride, axes), np.broadcast_to(dilation, axes)
    sides = np.repeat(padding, 2 * axes // np.size(padding)).reshape(axes, 2)
    padded = np.pad(x, [(0, 0), (0, 0), *sides])
    images, (channels, depth, *kernel) = len(x), weight.shape
    size = (padded.shape[2:] - dilations * (np.array(kernel) - 1) - 1) // strides + 1

    filters = weight.astype(np.float64).reshape(groups, channels // groups, depth, *kernel)
    y = np.zeros((images, groups, channels // groups, size.prod()))
    with np.errstate(all="ignore"):
        for tap in np.ndindex(*kernel):
            first = dilations * tap
            window = map(slice, first, first + (size - 1) * strides + 1, strides)
            leading = (slice(None),) * (padded.ndim - len(tap))
            under_tap = padded[(*leading, *window)].astype(np.float64)
            y += filters[(..., *tap)] @ under_tap.reshape(images, groups, depth, size.prod())
        if bias is not None:
            y += bias.reshape(groups, -1, 1)
        return y.reshape(images, channels, *size).astype(np.float32)

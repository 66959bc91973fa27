"""`torch.nn`'s convolution layers on `voxel_conv`.

They subclass those layers, so arguments, initialisation and `state_dict`s are the same.
"""

from typing import Any

from torch import Tensor, nn

from ascend3d.ops.voxel_conv import voxel_conv


def _convolve(layer: Any, x: Tensor) -> Tensor:
    if x.dim() == layer.weight.dim() - 1:
        return _convolve(layer, x[None])[0]
    last_axis_first = layer._reversed_padding_repeated_twice  # "same" is worked out in here too.
    if layer.padding_mode == "zeros":
        axes = range(len(last_axis_first) - 2, -1, -2)
        padding = [last_axis_first[axis + side] for axis in axes for side in (0, 1)]
    else:
        x, padding = nn.functional.pad(x, last_axis_first, layer.padding_mode), [0]
    return voxel_conv(
        x,
        layer.weight,
        layer.bias,
        stride=layer.stride,
        padding=padding,
        dilation=layer.dilation,
        groups=layer.groups,
    )


class VoxelConv1d(nn.Conv1d):
    """`torch.nn.Conv1d` on `voxel_conv`, with the same arguments and `state_dict`."""

    def forward(self, input: Tensor) -> Tensor:
        return _convolve(self, input)


class VoxelConv2d(nn.Conv2d):
    """`torch.nn.Conv2d` on `voxel_conv`, with the same arguments and `state_dict`."""

    def forward(self, input: Tensor) -> Tensor:
        return _convolve(self, input)


class VoxelConv3d(nn.Conv3d):
    """`torch.nn.Conv3d` on `voxel_conv`, with the same arguments and `state_dict`."""

    def forward(self, input: Tensor) -> Tensor:
        return _convolve(self, input)

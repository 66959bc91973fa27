"""spconv's convolutions."""

import math
from collections.abc import Hashable, Sequence
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from ascend3d.arguments import as_count
from ascend3d.sparse.geometry import Geometry, per_axis
from ascend3d.sparse.neighbor_table import NeighborTable
from ascend3d.sparse.topology import Topology
from ascend3d.spconv.core import SparseConvTensor
from ascend3d.spconv.modules import SparseModule

PerAxis = int | Sequence[int]


class _Downsampling(NamedTuple):
    """What a regular convolution leaves under its `indice_key`, for an inverse one."""

    fine: Topology
    fine_shape: list[int]
    coarse: Topology
    table: NeighborTable
    kernel_size: list[int]


class SparseConvolution(SparseModule):
    """What all of spconv's convolutions share. `weight` is (Cout, *kernel_size, Cin)."""

    ndim: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Hashable = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        if groups != 1:
            raise ValueError(f"groups must be 1, got {groups}")
        self.in_channels = as_count("in_channels", in_channels)
        self.out_channels = as_count("out_channels", out_channels)
        self.kernel_size = list(per_axis("kernel_size", kernel_size, 1, self.ndim))
        self.stride = list(per_axis("stride", stride, 1, self.ndim))
        self.padding = list(per_axis("padding", padding, 0, self.ndim))
        self.dilation = list(per_axis("dilation", dilation, 1, self.ndim))
        self.groups, self.indice_key = groups, indice_key
        self._geometry()
        self.weight = nn.Parameter(torch.empty(out_channels, *self.kernel_size, in_channels))
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw weight and bias uniformly within one over the root of the fan-in."""
        bound = (self.in_channels * math.prod(self.kernel_size)) ** -0.5
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"stride={self.stride}, padding={self.padding}, dilation={self.dilation}, "
            f"bias={self.bias is not None}, indice_key={self.indice_key!r}"
        )

    def _geometry(self) -> Geometry:
        """In three axes: a plane is a volume one voxel thick."""
        return Geometry(
            _in_3d(self.kernel_size, 1),
            _in_3d(self.stride, 1),
            _in_3d(self.padding, 0),
            _in_3d(self.dilation, 1),
        )

    def _sites_of(self, input: SparseConvTensor) -> Topology:
        layer = type(self).__name__
        if not isinstance(input, SparseConvTensor):
            raise TypeError(f"{layer} takes a SparseConvTensor, got {type(input).__name__}")
        if len(input.spatial_shape) != self.ndim:
            raise ValueError(
                f"{layer} takes {self.ndim} axes, got spatial_shape {input.spatial_shape}"
            )
        return input.topology()

    def _convolve(self, table: NeighborTable, features: Tensor) -> Tensor:
        return table.convolve(features, self.weight.flatten(1, -2), self.bias)

    def _convolve_in_place(self, input: SparseConvTensor, geometry: Geometry) -> SparseConvTensor:
        """Convolve onto the input's own sites."""
        table = self._sites_of(input).own_table(geometry)
        if geometry.taps > 1:
            return input.replace_feature(self._convolve(table, input.features))
        # spconv reads a pointwise layer's memory as (Cin, Cout), and checkpoints are trained so.
        weight = self.weight.reshape(self.in_channels, 1, self.out_channels).transpose(0, 2)
        return input.replace_feature(table.convolve(input.features, weight, self.bias))


def _in_3d(values: Sequence[int], filler: int) -> tuple[int, ...]:
    return (*values, filler)[:3]


class _Submanifold(SparseConvolution):
    def _geometry(self) -> Geometry:
        if math.prod(self.kernel_size) % 2 == 0:
            raise ValueError(f"a submanifold kernel_size must be odd, got {self.kernel_size}")
        return Geometry.centered(_in_3d(self.kernel_size, 1), dilation=_in_3d(self.dilation, 1))

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        return self._convolve_in_place(input, self._geometry())


class _Regular(SparseConvolution):
    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        fine, geometry = self._sites_of(input), self._geometry()
        if geometry.taps == 1 and geometry == Geometry(geometry.kernel):
            coarse, table = fine, fine.own_table(geometry)
            output = self._convolve_in_place(input, geometry)
        else:
            shape = self._output_shape(input.spatial_shape)
            coarse, table = fine.reached_coarse(geometry, _in_3d(shape, 1))
            output = input.on_topology(self._convolve(table, input.features), coarse, shape)
        if self.indice_key is not None:
            record = _Downsampling(fine, input.spatial_shape, coarse, table, self.kernel_size)
            output.indice_dict = {**input.indice_dict, self.indice_key: record}
        return output

    def _output_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        axes = zip(shape, self.kernel_size, self.stride, self.padding, self.dilation, strict=True)
        sizes = [(n + 2 * pad - gap * (k - 1) - 1) // step + 1 for n, k, step, pad, gap in axes]
        name = (
            f"the output shape for spatial_shape {list(shape)} and the layer ({self.extra_repr()})"
        )
        return per_axis(name, sizes, 1, self.ndim)


class _Inverse(SparseConvolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        indice_key: Hashable,
        bias: bool = True,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, bias=bias, indice_key=indice_key, name=name
        )

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        coarse, key = self._sites_of(input), self.indice_key
        record = input.indice_dict.get(key)
        if record is None:
            raise ValueError(
                f"indice_key must be that of an earlier SparseConv{self.ndim}d, one of "
                f"{list(input.indice_dict)}, got {key!r}"
            )
        if record.kernel_size != self.kernel_size:
            raise ValueError(
                f"kernel_size must be {record.kernel_size}, as in the layer with indice_key "
                f"{key!r}, got {self.kernel_size}"
            )
        if not coarse.equals(record.coarse):
            raise ValueError(f"indices must be those that the layer with indice_key {key!r} gave")
        features = self._convolve(record.table.transposed(), input.features)
        return input.on_topology(features, record.fine, record.fine_shape)


class SubMConv3d(_Submanifold):
    """A submanifold convolution: the output has the input's sites, in the input's order.

    The kernel is odd and centred, so `stride` and `padding` have no effect. Layers on the same
    sites share their neighbour table, with or without an `indice_key`.
    """

    ndim = 3


class SubMConv2d(_Submanifold):
    """`SubMConv3d` in two axes."""

    ndim = 2


class SparseConv3d(_Regular):
    """A convolution with `nn.Conv3d`'s geometry, whose output has every site that a tap reaches.

    Tuples follow the columns of the indices. With an `indice_key`, an inverse layer can undo it.
    """

    ndim = 3


class SparseConv2d(_Regular):
    """`SparseConv3d` in two axes."""

    ndim = 2


class SparseInverseConv3d(_Inverse):
    """Runs the pairs of the `SparseConv3d` with the same `indice_key` backwards.

    The output has the sites, order and shape of that layer's input.
    """

    ndim = 3


class SparseInverseConv2d(_Inverse):
    """`SparseInverseConv3d` in two axes."""

    ndim = 2

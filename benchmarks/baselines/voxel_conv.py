"""A tile-by-tile convolution in stock DSL calls: the baseline of the NPU ratios.

Tiles of 16 pixels by BN filters are numbered over images and groups, and dealt to the cores in
turn. Each tile loads its own input rows and filters, BC channels at a time. Every operand
buffer has as many slots as fit, up to four, so copies overlap the arithmetic and each other.
"""

from dataclasses import dataclass
from typing import Any

import cannbotdsl as cb
import torch

from ascend3d.arguments import dtype_name
from ascend3d.chips import CHIPS
from ascend3d.op_kernel.fractals import ELEMENT_BYTES
from ascend3d.op_kernel.program import Program, TensorType
from ascend3d.sim.arguments import Output
from ascend3d.sim.dsl import run_program

BM = 16
CHIP = CHIPS["ascend950"]
MOST_SLOTS = 4


@dataclass(frozen=True)
class Parameters:
    x_shape: tuple[int, ...]
    weight_shape: tuple[int, ...]
    dtype: str
    stride: tuple[int, int]
    padding: tuple[int, int, int, int]
    dilation: tuple[int, int]
    groups: int
    bn: int
    bc: int

    @property
    def spec(self) -> cb.Conv2dSpec:
        return cb.make_conv2d_spec(
            dtype=getattr(cb.dtypes, self.dtype),
            input_shape=self.x_shape,
            filter_shape=self.weight_shape,
            stride=self.stride,
            padding=self.padding,
            dilation=self.dilation,
            groups=self.groups,
        )

    @property
    def slots(self) -> tuple[int, ...]:
        """How many operands of a step fit L1, L0A and L0B."""
        k = self.weight_shape[2] * self.weight_shape[3] * self.bc
        (window,) = self.spec.fmap_l1_shape(tile=(BM, self.bc))
        room = (
            CHIP.l1_bytes // (window + k * self.bn),
            CHIP.l0a_bytes // (BM * k),
            CHIP.l0b_bytes // (k * self.bn),
        )
        return tuple(min(elements // ELEMENT_BYTES, MOST_SLOTS) for elements in room)


def build(parameters: Parameters) -> Any:
    spec, bn, bc = parameters.spec, parameters.bn, parameters.bc
    shape = (BM, bn, bc)
    m_tiles, n_tiles, steps = spec.tile_count(shape)
    tiles = spec.batch_size * spec.groups * m_tiles * n_tiles
    k = spec.kernel_height * spec.kernel_width * bc
    window = spec.fmap_l1_shape(tile=(BM, bc))
    l1_slots, left_slots, right_slots = parameters.slots

    @cb.kernel
    def tiled_conv(x: cb.Tensor, weight: cb.Tensor, y: cb.Tensor):
        rows = cb.Channel(cb.MemLoc.L1, window, spec.dtype, depth=l1_slots, data_format="nd")
        filters = cb.Channel(cb.MemLoc.L1, (k, bn), spec.dtype, depth=l1_slots, data_format="zn")
        lefts = cb.Channel(cb.MemLoc.L0A, (BM, k), spec.dtype, depth=left_slots, data_format="nz")
        rights = cb.Channel(cb.MemLoc.L0B, (k, bn), spec.dtype, depth=right_slots, data_format="zn")
        sums = cb.Channel(cb.MemLoc.L0C, (BM, bn), cb.dtypes.float32, depth=2, data_format="nz")

        for index in range(cb.get_block_idx(), tiles, cb.get_block_num()):
            n, rest = index % n_tiles, index // n_tiles
            m, rest = rest % m_tiles, rest // m_tiles
            group, image = rest % spec.groups, rest // spec.groups
            whole = spec.tile(tile=shape, coord=(m, n, 0), batch=image, group=group)
            total = whole.l0c_view(sums.produce())
            for step in range(steps):
                tile = spec.tile(tile=shape, coord=(m, n, step), batch=image, group=group)
                source, bank = rows.produce(), filters.produce()
                left, right = tile.l0a_view(lefts.produce()), tile.l0b_view(rights.produce())
                cb.conv2d_load_fmap(source, x, tile)
                cb.conv2d_load_filter(bank, weight, tile)
                cb.conv2d_load_im2col(left, source, tile)
                cb.mem_copy(right, tile.l1b_view(bank))
                cb.matmul(total, left, right, init=step == 0)
            cb.conv2d_store_output(y, total, whole)

    @cb.host
    def launch(x: cb.Tensor, weight: cb.Tensor, y: cb.Tensor):
        tiled_conv[min(tiles, CHIP.cube_cores)](x, weight, y)

    return launch


def tiled_conv(
    x: torch.Tensor,
    weight: torch.Tensor,
    *,
    stride: tuple[int, int] = (1, 1),
    padding: tuple[int, int, int, int] = (0, 0, 0, 0),
    dilation: tuple[int, int] = (1, 1),
    groups: int = 1,
    bn: int = 16,
    bc: int = 16,
) -> torch.Tensor:
    """Run the baseline inside `simulate`. A tile that does not fit the chip is a `ValueError`."""
    dtype = dtype_name(x.dtype)
    shapes = tuple(x.shape), tuple(weight.shape)
    parameters = Parameters(*shapes, dtype, stride, padding, dilation, groups, bn, bc)
    if 0 in parameters.slots:
        raise ValueError(f"the tile ({BM}, {bn}, {bc}) does not fit the chip's buffers")
    y_shape = parameters.spec.output_shape
    tensors = tuple(TensorType(shape, dtype) for shape in (*shapes, y_shape))
    (y,) = run_program(
        Program(__name__, parameters, tensors), [x, weight, Output(y_shape, x.dtype)]
    )
    return y

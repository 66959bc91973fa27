"""What VoxelConv's kernels share: the host entry, the bias, and the way out of L0C."""

from typing import Any

import cannbotdsl as cb

from ascend3d.op_kernel import dsl
from ascend3d.op_kernel.dsl import Index
from ascend3d.op_kernel.voxel_conv.schedules import C0, SUM_BYTES, Convolution, round_up


def host_entry(convolve: Any, conv: Convolution, blocks: int) -> Any:
    """Launch the `@cb.jit` function `convolve(x, weight, bias, y)`; an absent bias is None."""

    @cb.kernel
    def voxel_conv(x: cb.Tensor, weight: cb.Tensor, y: cb.Tensor):
        convolve(x, weight, None, y)

    @cb.kernel
    def voxel_conv_bias(x: cb.Tensor, weight: cb.Tensor, bias: cb.Tensor, y: cb.Tensor):
        convolve(x, weight, bias, y)

    @cb.host
    def launch(x: cb.Tensor, weight: cb.Tensor, y: cb.Tensor):
        voxel_conv[blocks](x, weight, y)

    @cb.host
    def launch_bias(x: cb.Tensor, weight: cb.Tensor, bias: cb.Tensor, y: cb.Tensor):
        voxel_conv_bias[blocks](x, weight, bias, y)

    return launch if conv.bias is None else launch_bias


class BiasTable:
    """Brings the bias of up to `filters` channels to the table that Mmad starts its sums from."""

    def __init__(self, bias: cb.Tensor | None, filters: int):
        self.bias = bias
        if bias is not None:
            shape = (round_up(filters, 2 * C0),)  # The copy to the table moves 64 B at a time.
            self.staged = cb.Channel(cb.MemLoc.L1, shape, bias.dtype, depth=2, data_format="nd")
            self.table = cb.Channel(cb.MemLoc.BIAS, shape, cb.dtypes.float32, depth=2)

    def load(self, first: Index, count: Index) -> cb.Tensor | None:
        if self.bias is None:
            return None
        staged, table = self.staged.produce(), self.table.produce()
        cb.mem_copy(cb.reinterpret(staged, shape=(count,)), self.bias[first : first + count,])
        cb.mem_copy(table, staged)
        return table


@cb.jit
def store_tile(y, sums, offset, at, pixels, filters, pitch):
    """Store the (pixels, filters) sums that lie `offset` bytes into `sums`, from `y[at]` on."""
    for first in range(0, filters, C0):
        start = offset + first * round_up(pixels) * SUM_BYTES
        block = dsl.view(sums, (pixels, C0), start)
        count = min(filters - first, C0)
        dsl.store_channels(
            y, block, at=at + first * pitch, pixels=pixels, channels=count, pitch=pitch
        )

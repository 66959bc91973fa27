"""What VoxelConv's kernels share: the host entry, the bias, and the way out of L0C."""

from typing import Any

import cannbotdsl as cb

from ascend3d.op_kernel import dsl
from ascend3d.op_kernel.dsl import Index
from ascend3d.op_kernel.fractals import C0, SUM_BYTES, round_up
from ascend3d.op_kernel.voxel_conv.schedules import Convolution


def host_entry(convolve: Any, conv: Convolution, blocks: int) -> Any:
    """Launch the device code `convolve(x, weight, bias, y)`; an absent bias is None."""

    @cb.kernel
    def voxel_conv(x: cb.Tensor, weight: cb.Tensor, y: cb.Tensor) -> None:
        convolve(x, weight, None, y)

    @cb.kernel
    def voxel_conv_bias(x: cb.Tensor, weight: cb.Tensor, bias: cb.Tensor, y: cb.Tensor) -> None:
        convolve(x, weight, bias, y)

    @cb.host
    def launch(x: cb.Tensor, weight: cb.Tensor, y: cb.Tensor) -> None:
        voxel_conv[blocks](x, weight, y)

    @cb.host
    def launch_bias(x: cb.Tensor, weight: cb.Tensor, bias: cb.Tensor, y: cb.Tensor) -> None:
        voxel_conv_bias[blocks](x, weight, bias, y)

    return launch if conv.bias is None else launch_bias


class BiasTable:
    """Brings the bias of up to `filters` channels, through L1, to the table that Mmad reads.

    Without a bias it does nothing, and its tables are None.
    """

    def __init__(self, bias: cb.Tensor | None, filters: int, slots: int):
        self.bias = bias
        if bias is not None:
            shape = (round_up(filters, 2 * C0),)  # The copy to the table moves 64 B at a time.
            self.staged = cb.Channel(cb.MemLoc.L1, shape, bias.dtype, depth=slots, data_format="nd")
            self.tables = cb.Channel(cb.MemLoc.BIAS, shape, cb.dtypes.float32, depth=2)

    def fetch(self, first: Index, count: Index) -> None:
        if self.bias is not None:
            slot = cb.reinterpret(self.staged.produce(), shape=(count,))
            cb.mem_copy(slot, self.bias[first : first + count,])

    def next_table(self) -> cb.Tensor | None:
        return None if self.bias is None else self.tables.produce()

    def fill(self, table: cb.Tensor | None) -> None:
        """Fill a table with the oldest bias that has been fetched."""
        if table is not None:
            cb.mem_copy(table, self.staged.consume())


@cb.jit
def multiply(sums: cb.Tensor, left: cb.Tensor, right: cb.Tensor, table: Any, first: Index) -> None:
    """Mmad. The DSL locks a bias that it is given even where it is not read, hence the branch."""
    if first:
        cb.matmul(sums, left, right, bias=table, init=True)
    else:
        cb.matmul(sums, left, right, init=False)


@cb.jit
def store_column(
    y: cb.Tensor,
    sums: cb.Tensor,
    *,
    offset: Index,
    channel: Index,
    at: Index,
    pixels: Index,
    filters: Index,
    pitch: int,
) -> None:
    """Store up to 16 filters, from `channel` on, of the tile that is `offset` bytes into `sums`.

    The tile has `pixels` by `filters` sums, and belongs at element `at` of y.
    """
    column = dsl.view(sums, (pixels, C0), offset + channel * round_up(pixels) * SUM_BYTES)
    count = min(filters - channel, C0)
    dsl.store_channels(
        y, column, at=at + channel * pitch, pixels=pixels, channels=count, pitch=pitch
    )

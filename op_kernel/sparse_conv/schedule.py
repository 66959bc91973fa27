"""SparseConv's compile-time choices. This module does not import the DSL."""

from dataclasses import dataclass

from ascend3d.op_kernel.fractals import ceil_div
from ascend3d.op_kernel.sparse_conv import BLOCK_ROWS

MAX_TILE_FILTERS = 128  # Four blocks of sums this wide fill L0C.
LISTED_TAPS = 32  # whose pairs a vector core holds at once

GATHER_SLOTS = 4  # tiles in each vector core's UB
HANDOVER_SLOTS = 4  # pairs of tiles in L1
STREAMED_WEIGHT_SLOTS = 4


@dataclass(frozen=True)
class Schedule:
    """One Mmad is `BLOCK_ROWS` x `tile_filters` x `tile_channels`."""

    channels: int
    filters: int
    taps: int
    tile_channels: int
    tile_filters: int
    resident: bool  # whether the whole weight stays in L1
    dtype: str
    has_bias: bool
    cores: int

    @property
    def chunks(self) -> int:
        """Mmads per tap."""
        return ceil_div(self.channels, self.tile_channels)

    @property
    def filter_tiles(self) -> int:
        return ceil_div(self.filters, self.tile_filters)

    @property
    def weight_depth(self) -> int:
        """The length of one filter, with each tap's channels padded to whole chunks."""
        return self.taps * self.chunks * self.tile_channels

    @property
    def tile_elements(self) -> int:
        """The size of one block's gathered rows."""
        return BLOCK_ROWS * self.tile_channels

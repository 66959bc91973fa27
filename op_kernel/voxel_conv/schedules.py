"""The compile-time parameters of VoxelConv's two kernels, shared with its tiling.

Every convolution is stated in three dimensions; 1-D and 2-D ones have leading axes of size 1.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from ascend3d.op_kernel.fractals import C0, ceil_div, round_up


class Axis(NamedTuple):
    """How the filter moves along one spatial axis."""

    size: int = 1
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def outputs(self) -> int:
        return (self.size + self.before + self.after - self.span(1, self.taps)) // self.stride + 1

    def span(self, outputs: int, taps: int) -> int:
        """From the first to the last input that so many neighbouring outputs and taps read."""
        return (outputs - 1) * self.stride + (taps - 1) * self.dilation + 1


@dataclass(frozen=True)
class Convolution:
    """The problem. Channel counts are those of one group; `bias` is its dtype, if there is one."""

    images: int
    groups: int
    channels: int
    filters: int
    depth: Axis
    height: Axis
    width: Axis
    dtype: str
    bias: str | None

    @property
    def taps(self) -> int:
        return self.depth.taps * self.height.taps * self.width.taps

    @property
    def input_volume(self) -> int:
        return self.depth.size * self.height.size * self.width.size

    @property
    def output_volume(self) -> int:
        return self.depth.outputs * self.height.outputs * self.width.outputs


@dataclass(frozen=True)
class General:
    """A tile is `pixels` of one output row by `filters`; a step takes one tap of 16 channels."""

    SLOTS: ClassVar[int] = 3  # of L1, for each operand

    conv: Convolution
    blocks: int
    pixels: int
    filters: int

    @property
    def strips(self) -> int:
        return ceil_div(self.conv.width.outputs, self.pixels)

    @property
    def tiles(self) -> int:
        conv = self.conv
        rows = conv.images * conv.depth.outputs * conv.height.outputs
        return conv.groups * ceil_div(conv.filters, self.filters) * rows * self.strips

    @property
    def run_pixels(self) -> int:
        """The most input pixels that one step reads."""
        return round_up(self.conv.width.span(self.pixels, 1))


@dataclass(frozen=True)
class Banded:
    """A core sums a band of consecutive output pixels in L0C, from input rows loaded once.

    Bands lie within a line. If whole input rows are loaded, a line is an output plane. Otherwise
    it is one output row, and only the columns that the band reads are loaded.
    """

    conv: Convolution
    blocks: int
    whole_rows: bool
    grain: int  # cores share the lines out in multiples of this many pixels
    filters: int  # of one Mmad, and of a band
    band_pixels: int = C0  # a multiple of `grain`
    pixels: int = C0  # of one Mmad; a band takes several, with the same filters in L0B
    channels: int = C0  # of one Mmad
    filter_rows: int = 1  # of one Mmad
    loaded_filter_rows: int = 1  # whose input one copy brings: all, or one if they lie far apart
    loaded_channels: int = C0  # of one copy into L1
    input_slots: int = 2
    filter_slots: int = 2  # with one for each copy, the filters stay in L1 from band to band
    left_slots: int = 2
    right_slots: int = 2

    @property
    def line_pixels(self) -> int:
        return self.conv.width.outputs * (self.conv.height.outputs if self.whole_rows else 1)

    @property
    def lines(self) -> int:
        return self.conv.images * self.conv.output_volume // self.line_pixels

    @property
    def filter_blocks(self) -> int:
        return ceil_div(self.conv.filters, self.filters)

    @property
    def line_grains(self) -> int:
        return ceil_div(self.line_pixels, self.grain)

    @property
    def grains(self) -> int:
        return self.conv.groups * self.filter_blocks * self.lines * self.line_grains

    @property
    def chunks(self) -> int:
        return ceil_div(self.conv.channels, self.loaded_channels)

    @property
    def resident(self) -> bool:
        return self.filter_slots == self.chunks

    @property
    def chunk_stages(self) -> int:
        """The copies of input that one copy of filters meets."""
        return self.conv.depth.taps * self.conv.height.taps // self.loaded_filter_rows

    @property
    def stages(self) -> int:
        return self.chunks * self.chunk_stages

    @property
    def lead(self) -> int:
        """How many stages are fetched ahead: as many as leave the slots in use alone."""
        if self.resident and self.conv.groups * self.filter_blocks == 1:  # loaded only once
            return self.input_slots - 1
        return min(self.input_slots - 1, (self.filter_slots - 1) * self.chunk_stages)

    @property
    def row_steps(self) -> int:
        return self.loaded_filter_rows // self.filter_rows

    @property
    def steps(self) -> int:
        return round_up(self.conv.channels) * self.conv.taps // self.step_depth

    @property
    def stores_per_step(self) -> int:
        """The previous band leaves early enough for the next to find its half of L0C free."""
        return ceil_div(self.band_tiles * self.filters // C0, max(self.steps * 2 // 3, 1))

    @property
    def band_tiles(self) -> int:
        return ceil_div(self.band_pixels, self.pixels)

    @property
    def step_depth(self) -> int:
        """The k of one Mmad."""
        return self.channels * self.filter_rows * self.conv.width.taps

    @property
    def band_rows(self) -> int:
        """The most output rows that a band touches."""
        row = self.conv.width.outputs
        if not self.whole_rows:
            return 1
        straddle = 0 if self.grain % row == 0 else row - 1
        return min(ceil_div(self.band_pixels + straddle, row), self.conv.height.outputs)

    @property
    def loaded_rows(self) -> int:
        height = self.conv.height
        return min(height.span(self.band_rows, self.loaded_filter_rows), height.size)

    @property
    def loaded_columns(self) -> int:
        """Load3D's width and side padding are fixed at compile time, so all bands share them.

        A band away from the edges starts early enough to skip the windows that touch the left
        padding, and the last band's columns start a whole number of strides into the row.
        """
        width = self.conv.width
        if self.whole_rows:
            return width.size
        skipped = round_up(width.before, width.stride) - width.before
        needed = round_up(skipped + width.span(self.band_pixels, width.taps))
        return min(needed + (width.size - needed) % width.stride, width.size)

    @property
    def plane_pixels(self) -> int:
        """The distance in L1 from 16 loaded channels to the next 16."""
        return round_up(self.loaded_rows * self.loaded_columns)

    @property
    def input_slot_elements(self) -> int:
        return self.loaded_channels * self.plane_pixels

    @property
    def filter_slot_elements(self) -> int:
        return self.loaded_channels * self.conv.taps * self.filters

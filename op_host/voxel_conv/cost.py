"""The rule by which VoxelConv's tiling ranks schedules: the busiest core's busiest pipe.

It only has to order schedules, in microseconds each. Reported times come from the simulator.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ascend3d.chips import Chip
from ascend3d.op_kernel.voxel_conv.schedules import (
    C0,
    ELEMENT_BYTES,
    PIXEL_BYTES,
    Banded,
    Convolution,
    General,
    ceil_div,
    round_up,
)

# The vendor's rates, per cycle.
MEMORY_BYTES = 970  # all cores together
L2_BYTES = 100
STORED_SUMS = 64
FRACTAL_LOAD = 2  # cycles, from L1 to L0
SLOWEST_FRACTAL_LOAD = 16

# Cycles that an instruction costs whatever its size; rounded from the simulator's model.
COPY_LATENCY = 600
COPY_ISSUE = 40
LOAD_ISSUE = 30
STORE_ISSUE = 40
MMAD_RESTART = 92
SCALAR_PER_MMAD = 70
SCALAR_PER_COPY = 50
SCALAR_PER_BAND = 150

IMPERFECT_OVERLAP = 0.04  # the share of the other pipes' work that still delays the busiest


class Work(NamedTuple):
    """The busiest core's cycles on each pipe."""

    cube: float
    loads: float
    copies: float
    stores: float
    scalar: float


def estimate_cycles(schedule: General | Banded, chip: Chip) -> float:
    """Roughly how long the launch takes."""
    if isinstance(schedule, General):
        work, alone = _general(schedule)
    else:
        work, alone = _banded(schedule)
    busiest = max(*work, _tensor_bytes(schedule.conv) / MEMORY_BYTES)
    return busiest + IMPERFECT_OVERLAP * sum(work) + alone


def _tensor_bytes(conv: Convolution) -> int:
    per_image = conv.channels * conv.input_volume + conv.filters * conv.output_volume
    weights = conv.filters * conv.channels * conv.taps
    return conv.groups * (conv.images * per_image + weights) * ELEMENT_BYTES


def _unfold_cycles(stride: int, row: int | None) -> float:
    """Load3D's mean cycles per fractal, if a fractal can straddle output rows of `row` pixels."""
    if stride not in (1, 2, 4, 8):
        return SLOWEST_FRACTAL_LOAD
    extra_rows = 0 if row is None else (C0 - math.gcd(row, C0)) / row
    return min(FRACTAL_LOAD * stride + extra_rows + min(extra_rows, 1), SLOWEST_FRACTAL_LOAD)


def _general(schedule: General) -> tuple[Work, float]:
    conv = schedule.conv
    tiles = ceil_div(schedule.tiles, schedule.blocks)
    steps = tiles * ceil_div(conv.channels, C0) * conv.taps
    m, n = schedule.pixels // C0, schedule.filters // C0
    step_bytes = (schedule.run_pixels + schedule.filters) * PIXEL_BYTES
    work = Work(
        cube=steps * (m * n + MMAD_RESTART),
        loads=steps * (m * SLOWEST_FRACTAL_LOAD + n * FRACTAL_LOAD + 2 * LOAD_ISSUE),
        copies=steps * max(step_bytes / L2_BYTES + 2 * COPY_ISSUE, COPY_LATENCY / 2),
        stores=tiles * n * (schedule.pixels * C0 / STORED_SUMS + STORE_ISSUE),
        scalar=steps * (SCALAR_PER_MMAD + 2 * SCALAR_PER_COPY) + tiles * SCALAR_PER_BAND,
    )
    return work, 2 * COPY_LATENCY


def _banded(schedule: Banded) -> tuple[Work, float]:
    conv, band = schedule.conv, schedule.band_pixels
    grains = ceil_div(schedule.grains, schedule.blocks)
    lines, part = divmod(grains, schedule.line_grains)
    # What a core takes of its last line may straddle two, which costs one more band.
    straddles = part > 1 and schedule.line_grains % part != 0
    bands = lines * ceil_div(schedule.line_pixels, band) + ceil_div(part * schedule.grain, band)
    bands += straddles
    pixels = grains * schedule.grain
    ragged = 0 if schedule.grain % C0 == 0 else bands * (round_up(band) - band)
    fractals = (pixels + ragged) / C0
    tiles = max(bands, fractals * C0 * schedule.band_tiles / round_up(band))
    depth = ceil_div(conv.channels, C0) * conv.taps
    steps = depth * C0 / schedule.step_depth
    n = schedule.filters // C0

    row_copies = conv.depth.taps * conv.height.taps // schedule.loaded_filter_rows
    by_row = schedule.loaded_columns < conv.width.size
    input_copies = schedule.chunks * row_copies * (schedule.loaded_rows if by_row else 1)
    input_bytes = row_copies * schedule.plane_pixels * conv.channels * ELEMENT_BYTES
    filter_bytes = schedule.filters * conv.channels * conv.taps * ELEMENT_BYTES
    blocks = ceil_div(grains, schedule.lines * schedule.line_grains)
    filter_loads = blocks if schedule.resident else bands
    copies = bands * (input_copies + 1) + filter_loads * schedule.chunks
    copying = (bands * input_bytes + filter_loads * filter_bytes) / L2_BYTES + copies * COPY_ISSUE
    # Only as many copies as there are free slots are in flight together.
    ahead = schedule.input_slots if schedule.resident else schedule.filter_slots
    waiting = bands * schedule.chunks * COPY_LATENCY / (min(ahead, schedule.input_slots) - 1)

    unfold = _unfold_cycles(conv.width.stride, conv.width.outputs if schedule.whole_rows else None)
    loads = depth * (fractals * unfold + bands * n * FRACTAL_LOAD)
    loads += steps * (tiles + bands) * LOAD_ISSUE
    cube = fractals * depth * n
    if loads > 0.9 * cube:  # Mmads no longer follow each other directly.
        cube += steps * tiles * MMAD_RESTART
    work = Work(
        cube=cube,
        loads=loads,
        copies=max(copying, waiting),
        stores=n * (pixels * C0 / STORED_SUMS + tiles * STORE_ISSUE),
        scalar=steps * (tiles + bands) * SCALAR_PER_MMAD
        + copies * SCALAR_PER_COPY
        + bands * SCALAR_PER_BAND,
    )
    # Nothing overlaps the first copies and the last stores, nor the reload of a lone filter slot.
    core_memory_bytes = min(MEMORY_BYTES / schedule.blocks, L2_BYTES)
    first = (
        input_bytes / row_copies / core_memory_bytes + filter_bytes / L2_BYTES
    ) / schedule.chunks
    last = band * min(schedule.filters, conv.filters) * ELEMENT_BYTES / core_memory_bytes
    reloads = (blocks - 1) * COPY_LATENCY if schedule.filter_slots == 1 else 0
    return work, first + last + 2 * COPY_LATENCY + reloads

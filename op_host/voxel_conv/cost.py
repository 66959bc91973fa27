"""The rule by which VoxelConv's tiling ranks schedules: the busiest core's busiest pipe.

It only has to order schedules, and to do so quickly. Reported times come from the simulator.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ascend3d.op_kernel.fractals import C0, ELEMENT_BYTES, ceil_div, round_up
from ascend3d.op_kernel.voxel_conv.schedules import Banded, Convolution, General

# The vendor's rates.
MEMORY_BYTES = 970  # a cycle, all cores together
READ_BYTES = 100  # a cycle, one core from L2
SECTOR_BYTES = 128  # the least that a run of addresses moves
FRACTAL_LOAD = 2  # cycles, from L1 to L0
SLOWEST_FRACTAL_LOAD = 16

# Rounded from the simulator's timing model and its profiles of these kernels.
WRITE_BYTES = 64
COPY_LATENCY = 600
COPY_GAP = 40
LOAD_START = 14
MMAD_HANDOVER = 108  # from an Mmad's last cycle to the reuse of its operands' slots
SCALAR_TILE, SCALAR_STEP, SCALAR_STORE, SCALAR_COPY, SCALAR_BAND = 90, 85, 46, 70, 250

# Pipes never overlap perfectly, least of all those that are nearly as busy as the busiest.
_OVERLAP_NORM = 8


class Work(NamedTuple):
    """The busiest core's cycles on each pipe."""

    cube: float
    loads: float
    copies: float
    stores: float
    scalar: float


def estimate_cycles(schedule: General | Banded) -> float:
    """Roughly how long the launch takes."""
    work, alone = _general(schedule) if isinstance(schedule, General) else _banded(schedule)
    return sum(cycles**_OVERLAP_NORM for cycles in work) ** (1 / _OVERLAP_NORM) + alone


def _copy_cycles(runs: float, elements: float, rate: float) -> float:
    """One transfer to or from global memory; a run starts anywhere in its first sector."""
    return max(runs * (elements * ELEMENT_BYTES + SECTOR_BYTES / 2) / rate, COPY_GAP)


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
    copying = _copy_cycles(min(conv.channels, C0), schedule.run_pixels, READ_BYTES)
    copying += _copy_cycles(schedule.filters, C0, READ_BYTES)
    # A tap that sees only padding waits for all earlier copies.
    padded = any(axis.before or axis.after for axis in (conv.depth, conv.height, conv.width))
    in_flight = 1 if padded else General.SLOTS
    work = Work(
        cube=steps * m * n,
        loads=steps * (m * SLOWEST_FRACTAL_LOAD + n * FRACTAL_LOAD + 2 * LOAD_START),
        copies=steps * max(copying, (copying + COPY_LATENCY) / in_flight),
        stores=tiles * n * _copy_cycles(C0, schedule.pixels, WRITE_BYTES),
        scalar=steps * (SCALAR_TILE + SCALAR_STEP + 2 * SCALAR_COPY) + tiles * n * SCALAR_STORE,
    )
    return work, 2 * COPY_LATENCY + tiles * SCALAR_BAND


def _banded(schedule: Banded) -> tuple[Work, float]:
    conv, band = schedule.conv, schedule.band_pixels
    grains = ceil_div(schedule.grains, schedule.blocks)
    lines, part = divmod(grains, schedule.line_grains)
    bands = lines * ceil_div(schedule.line_pixels, band) + ceil_div(part * schedule.grain, band)
    # What a core takes of its last line may straddle two, which can cost one more band.
    uneven = part > 1 and (schedule.line_grains % part or schedule.grains % schedule.blocks)
    if uneven and schedule.grains > schedule.line_grains:
        bands += 1
    pixels = grains * schedule.grain
    fractals = (pixels + (bands * (round_up(band) - band) if schedule.grain % C0 else 0)) / C0
    tiles = max(bands, fractals * C0 * schedule.band_tiles / round_up(band))
    steps, k, n = schedule.steps, schedule.step_depth // C0, schedule.filters // C0

    # A slot of L0 is busy from its load to the end of its last Mmad's latency.
    unfold = _unfold_cycles(conv.width.stride, conv.width.outputs if schedule.whole_rows else None)
    cube = steps * fractals * k * n
    lefts = steps * (fractals * k * unfold + tiles * LOAD_START)
    rights = steps * bands * (k * n * FRACTAL_LOAD + LOAD_START)
    left_turns = (cube + lefts + steps * tiles * MMAD_HANDOVER) / schedule.left_slots
    right_turns = (cube + rights + steps * bands * MMAD_HANDOVER) / schedule.right_slots
    if schedule.band_tiles == 1:  # both loads then lie between two Mmads
        left_turns += rights / schedule.left_slots

    channels = conv.channels / schedule.chunks
    rows = schedule.loaded_rows if schedule.loaded_columns < conv.width.size else 1
    input_copy = rows * _copy_cycles(channels, schedule.plane_pixels / rows, READ_BYTES)
    filters = min(schedule.filters, conv.filters)
    filter_copy = _copy_cycles(filters, channels * conv.taps, READ_BYTES)
    blocks = ceil_div(grains, schedule.lines * schedule.line_grains)
    stages = bands * schedule.stages
    filter_copies = (blocks if schedule.resident else bands) * schedule.chunks
    copying = stages * input_copy + filter_copies * filter_copy + bands * COPY_GAP
    # The first stage is counted apart, and the last is multiplied after all copies.
    stage_use = max(cube, lefts + rights) / stages
    copying += stage_use - input_copy - filter_copy
    # A stage's slot is busy from the start of its copy to the end of its use.
    reused = max(stages - schedule.lead - 1, 0)
    input_turns = (copying + reused * (COPY_LATENCY + stage_use)) / (schedule.lead + 1)

    store = _copy_cycles(filters / n, fractals * C0 / tiles, WRITE_BYTES)
    scalar = steps * (tiles * SCALAR_TILE + bands * SCALAR_STEP) + tiles * n * SCALAR_STORE
    scalar += (stages * (rows + 1) + filter_copies) * SCALAR_COPY + bands * SCALAR_BAND
    work = Work(
        cube=max(cube, left_turns, right_turns),
        loads=lefts + rights,
        copies=max(copying, input_turns, _read_bytes(conv) / MEMORY_BYTES),
        stores=tiles * n * store,
        scalar=scalar,
    )
    # Nothing overlaps the first stage, which all cores fetch from memory, nor the last stores.
    first = input_copy * max(READ_BYTES * schedule.blocks / MEMORY_BYTES, 1) + filter_copy
    first *= min(schedule.loaded_channels, conv.channels) / channels  # The last chunk may be short.
    return work, first + schedule.band_tiles * n * store + 2 * COPY_LATENCY


def _read_bytes(conv: Convolution) -> float:
    """What must come from memory. A vertical stride beyond the filter skips rows."""
    share = math.prod(min(axis.taps / axis.stride, 1) for axis in (conv.depth, conv.height))
    elements = conv.images * conv.input_volume * share + conv.filters * conv.taps
    return conv.groups * conv.channels * elements * ELEMENT_BYTES

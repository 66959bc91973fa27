"""What a simulation reports: one `Launch` per kernel launch, gathered in a `Run`."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ascend3d.chips import Chip
from ascend3d.sim.timing import Estimate, estimate, model_for
from ascend3d.sim.timing.record import INSTRUCTION, Pipe
from ascend3d.sim.timing.replay import Records, core_kind
from ascend3d.sim.trace import Timeline, write_trace

# Timelines are cut short here, so that a long simulation does not fill memory with them.
_SPANS_PER_LAUNCH = 250_000
_SPANS_PER_RUN = 1_000_000
_HOT_SPOTS_SHOWN = 3


class HotSpot(NamedTuple):
    """The estimated cycles for which one source line keeps one pipe busy, summed over cores."""

    site: str
    pipe: str
    cycles: float


@dataclass(frozen=True)
class Launch:
    """One kernel launch. Every time in it is an estimate.

    Attributes:
        name: The kernel's name.
        chip: The chip that it ran on.
        blocks: How many cores it used; a core that runs several blocks counts once for each.
        instructions: How many instructions they recorded.
        cycles: Until the slowest core ends, from cold caches and without launch overhead.
        pessimistic_cycles: The same with every unpublished latency doubled.
        microseconds: `cycles` at the chip's clock, plus launch overhead.
        calibrated: Whether published device timings back the figures for this chip.
        pipe_share: For each pipe in use, the share of its cores' time for which it is busy.
        balance: The mean core's time over the slowest core's; 1 is a perfectly even split.
        gm_bytes: Bytes moved between L2 and device memory.
        hot_spots: Source lines by the cycles that they cost, dearest first.
    """

    name: str
    chip: Chip = field(repr=False)
    blocks: int
    instructions: int
    cycles: int
    pessimistic_cycles: int
    microseconds: float
    calibrated: bool
    pipe_share: dict[str, float]
    balance: float
    gm_bytes: int
    hot_spots: tuple[HotSpot, ...] = field(repr=False)

    @property
    def limiting_pipe(self) -> str:
        """The busiest pipe. If its share is low, the cores mostly wait on latencies."""
        return max(self.pipe_share, key=self.pipe_share.__getitem__, default=Pipe.S.name)

    def __str__(self) -> str:
        shares = "  ".join(f"{pipe} {share:.0%}" for pipe, share in self.pipe_share.items())
        lines = [
            f"{self.name}: {_times(self)}",
            f"  {_count(self.blocks, 'core')}, balance {self.balance:.0%}, "
            f"{self.instructions:,} instructions, {self.gm_bytes / 1e6:,.2f} MB of device memory",
            f"  busy: {shares}; limited by {self.limiting_pipe}",
        ]
        limiting = [spot for spot in self.hot_spots if spot.pipe == self.limiting_pipe]
        total = sum(spot.cycles for spot in limiting)
        lines += [
            f"    {spot.cycles / total:4.0%} of {spot.pipe}  {spot.site}"
            for spot in limiting[:_HOT_SPOTS_SHOWN]
        ]
        return "\n".join(lines)


class Run:
    """The launches of one ``with simulate(...)`` block. ``print(run)`` shows their profile."""

    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self.launches: list[Launch] = []
        self._model = model_for(chip)
        self._timelines: list[Timeline] = []
        self._spans_left = _SPANS_PER_RUN

    @property
    def cycles(self) -> int:
        """Estimated cycles: each launch's slowest core, summed, without launch overhead."""
        return sum(launch.cycles for launch in self.launches)

    @property
    def pessimistic_cycles(self) -> int:
        """`cycles` with every latency that the vendor does not publish doubled."""
        return sum(launch.pessimistic_cycles for launch in self.launches)

    @property
    def microseconds(self) -> float:
        """Estimated time, with launch overhead."""
        return math.fsum(launch.microseconds for launch in self.launches)

    @property
    def calibrated(self) -> bool:
        """Whether published device timings back the estimates for this chip."""
        return self._model.calibrated

    def add_launch(self, name: str, cores: Records, sites: Sequence[str]) -> Launch:
        """Time what the cores of one launch recorded, and append the result to `launches`."""
        model, labels = self._model, [label for label, _ in cores]
        result = estimate(self.chip, model, cores, sites, min(_SPANS_PER_LAUNCH, self._spans_left))
        overhead = model.launch_overhead(len(cores))
        durations = result.ends - result.starts
        launch = Launch(
            name=name,
            chip=self.chip,
            blocks=len(cores),
            instructions=sum(raw.nbytes for _, raw in cores) // INSTRUCTION.itemsize,
            cycles=math.ceil(result.cycles),
            pessimistic_cycles=math.ceil(estimate(self.chip, model.pessimistic(), cores).cycles),
            microseconds=result.cycles / self.chip.clock_mhz + overhead,
            calibrated=model.calibrated,
            pipe_share=_pipe_share(result, labels),
            balance=float(durations.mean() / durations.max()) if result.cycles else 1.0,
            gm_bytes=round(result.gm_bytes),
            hot_spots=_hot_spots(result, sites),
        )
        self._spans_left -= sum(map(len, result.spans))
        self._timelines.append(
            Timeline(
                name=name,
                overhead=overhead,
                microseconds=launch.microseconds,
                spans=dict(zip(labels, result.spans, strict=True)),
                sites=tuple(sites),
                truncated=result.truncated,
            )
        )
        self.launches.append(launch)
        return launch

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the estimated timeline as JSON that https://ui.perfetto.dev opens.

        Each core is a process and each pipe a thread; a slice names its source line. Only the
        first 250,000 slices of a launch and the first million of a run are kept, and the trace
        marks a launch that is cut short.
        """
        title = f"{self.chip.part}, {_qualifier(self.calibrated)}"
        write_trace(path, title, self.chip.clock_mhz, self._timelines)

    def __repr__(self) -> str:
        return f"<Run on {self.chip.soc}: {_count(len(self.launches), 'launch')}, {_times(self)}>"

    def __str__(self) -> str:
        heading = (
            f"{self.chip.soc} ({self.chip.part}), {_count(len(self.launches), 'launch')}: "
            f"{_times(self)}"
        )
        return "\n".join([heading, *map(str, self.launches)])


def _pipe_share(result: Estimate, labels: Sequence[str]) -> dict[str, float]:
    # Cube and vector cores both have an S and an MTE2 pipe: the busier kind speaks for it.
    kinds = np.array([core_kind(label) for label in labels])
    shares = np.zeros(result.busy.shape[1])
    for kind in set(kinds):
        time = (result.ends - result.starts)[kinds == kind].sum()
        if time:
            shares = np.maximum(shares, result.busy[kinds == kind].sum(axis=0) / time)
    return {pipe.name: float(shares[pipe]) for pipe in Pipe if shares[pipe]}


def _hot_spots(result: Estimate, sites: Sequence[str]) -> tuple[HotSpot, ...]:
    names = [*sites, "unknown line"]
    cycles: dict[tuple[str, str], float] = {}
    for site, pipe in zip(*np.nonzero(result.site_cycles), strict=True):
        key = (names[site], Pipe(pipe).name)
        cycles[key] = cycles.get(key, 0.0) + float(result.site_cycles[site, pipe])
    spots = (HotSpot(*key, total) for key, total in cycles.items())
    return tuple(sorted(spots, key=lambda spot: -spot.cycles))


def _qualifier(calibrated: bool) -> str:
    return "estimated" if calibrated else "estimated, uncalibrated"


def _times(timed: Launch | Run) -> str:
    return (
        f"{timed.microseconds:,.1f} us, {timed.cycles:,} cycles ({_qualifier(timed.calibrated)}; "
        f"{timed.pessimistic_cycles:,} with latencies doubled)"
    )


def _count(number: int, noun: str) -> str:
    ending = "" if number == 1 else "es" if noun.endswith("ch") else "s"
    return f"{number} {noun}{ending}"

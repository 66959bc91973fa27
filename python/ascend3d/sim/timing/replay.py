"""Runs the C++ replay (device/timing/) over the records of one launch."""

from __future__ import annotations

import ctypes
import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ascend3d.chips import Chip
from ascend3d.sim.timing.model import Model
from ascend3d.sim.timing.record import INSTRUCTION, OPS, Pipe
from ascend3d.toolchain import shared_library

_SOURCE = Path(__file__).parents[1] / "device" / "timing" / "replay.cpp"
_PIPE_SLOTS = max(Pipe) + 1
_NONE = -1
_FINISHED, _UNCOSTED = 0, 1

SPAN = np.dtype(
    [("start", "f8"), ("end", "f8"), ("site", "u4"), ("op", "u1"), ("pipe", "u1")], align=True
)
_BLOCK = np.dtype(
    [
        ("record", "u8"),
        ("length", "i8"),
        ("successor", "i8"),
        ("spans", "u8"),
        ("span_capacity", "i8"),
        ("span_count", "i8"),
        ("stopped_at", "i8"),
        ("start", "f8"),
        ("end", "f8"),
        ("busy", "f8", _PIPE_SLOTS),
    ]
)
_Lookup = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_char_p)

Records = Sequence[tuple[str, np.ndarray]]
"""For each block of a launch, a label such as ``"cube 0"`` and the bytes of its record."""


class TimingError(RuntimeError):
    """A record cannot be timed: an instruction has no cost on the chip, or waits for ever."""


@dataclass(frozen=True)
class Estimate:
    """The outcome of one replay. Times are cycles from the start of the launch."""

    starts: np.ndarray  # by block
    ends: np.ndarray  # by block
    busy: np.ndarray  # by block and Pipe
    site_cycles: np.ndarray  # by site and Pipe, over all blocks; the last row has no known site
    gm_bytes: float  # moved between L2 and device memory
    spans: list[np.ndarray]  # by block: its earliest intervals of work, of dtype SPAN
    truncated: bool  # whether some block had more spans than were kept

    @property
    def cycles(self) -> float:
        """When the last block ends."""
        return float(self.ends.max(initial=0))


def estimate(
    chip: Chip, model: Model, cores: Records, sites: Sequence[str] = (), span_limit: int = 0
) -> Estimate:
    """Replay `cores` with `model`, keeping at most `span_limit` spans for a timeline."""
    records = [np.ascontiguousarray(raw).reshape(-1).view(INSTRUCTION) for _, raw in cores]
    # An instruction gives at most two spans: its scalar work and its own.
    room = span_limit // max(len(records), 1)
    spans = [np.empty(min(room, 2 * len(record) + 1), SPAN) for record in records]
    blocks = np.zeros(len(records), _BLOCK)
    blocks["record"] = [record.ctypes.data for record in records]
    blocks["length"] = [len(record) for record in records]
    blocks["successor"] = _successors(chip, [label for label, _ in cores])
    blocks["spans"] = [buffer.ctypes.data for buffer in spans]
    blocks["span_capacity"] = [len(buffer) for buffer in spans]
    blocks["stopped_at"] = _NONE
    site_cycles = np.zeros((len(sites) + 1, _PIPE_SLOTS))
    repeat_cycles = np.array([model.repeat_cycles.get(op, (-1, -1, -1)) for op in OPS], "f8")
    gm_bytes = ctypes.c_double()

    status = _replay_function()(
        _Lookup(lambda name: float(getattr(model, name.decode()))),
        repeat_cycles.ctypes,
        blocks.ctypes,
        ctypes.c_size_t(len(blocks)),
        site_cycles.ctypes,
        ctypes.c_uint32(len(sites)),
        ctypes.byref(gm_bytes),
    )
    if status != _FINISHED:
        block = int(blocks["stopped_at"].argmax())
        instruction = records[block][blocks["stopped_at"][block]]
        raise TimingError(_describe(status, instruction, chip, cores[block][0], sites))
    counts = blocks["span_count"]
    return Estimate(
        starts=blocks["start"],
        ends=blocks["end"],
        busy=blocks["busy"],
        site_cycles=site_cycles,
        gm_bytes=gm_bytes.value,
        spans=[buffer[:count].copy() for buffer, count in zip(spans, counts, strict=True)],
        truncated=bool((counts == blocks["span_capacity"]).any()),
    )


def core_kind(label: str) -> str:
    """Return ``"cube"`` for ``"cube 3"``."""
    return label.partition(" ")[0]


def _successors(chip: Chip, labels: Sequence[str]) -> np.ndarray:
    """Deal the blocks of each kind out to the chip's cores in turn."""
    by_kind = defaultdict(list)
    for block, label in enumerate(labels):
        by_kind[core_kind(label)].append(block)
    successors = np.full(len(labels), _NONE)
    for kind, blocks in by_kind.items():
        cores = chip.cube_cores if kind == "cube" else chip.vector_cores
        successors[blocks[:-cores]] = blocks[cores:]
    return successors


def _describe(
    status: int, instruction: np.void, chip: Chip, label: str, sites: Sequence[str]
) -> str:
    op, site = int(instruction["op"]), int(instruction["site"])
    name = OPS[op] if op < len(OPS) else f"instruction {op}"
    where = f"{sites[site]}, {label}" if site < len(sites) else label
    if status == _UNCOSTED:
        return f"{where}: the timing model has no cost for this {name} on {chip.soc}"
    return f"{where}: this {name} never ends, because nothing sends its signal"


@functools.cache
def _replay_function() -> Callable[..., int]:
    return ctypes.CDLL(str(shared_library([_SOURCE]))).replay

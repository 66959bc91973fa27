"""Writes estimated timelines in the Trace Event Format, which Perfetto and Chrome open."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ascend3d.files import atomic_write
from ascend3d.sim.timing.record import OPS, Pipe

_LAUNCHES_PROCESS = 1


@dataclass(frozen=True)
class Timeline:
    """What the pipes of one launch did."""

    name: str
    overhead: float  # microseconds before the cores start
    microseconds: float  # the whole launch, overhead included
    spans: Mapping[str, np.ndarray]  # by core; times are cycles
    sites: Sequence[str]
    truncated: bool


def write_trace(
    path: str | os.PathLike[str], title: str, clock_mhz: int, timelines: Sequence[Timeline]
) -> None:
    """Write `timelines` one after the other, under a track of launches called `title`."""
    with atomic_write(path) as temporary, open(temporary, "w", encoding="utf-8") as file:
        file.write('{"displayTimeUnit": "ns", "traceEvents": [\n')
        file.write(json.dumps(_name_process(_LAUNCHES_PROCESS, title)))
        file.writelines(f",\n{json.dumps(event)}" for event in _events(clock_mhz, timelines))
        file.write("\n]}\n")


def _events(clock_mhz: int, timelines: Sequence[Timeline]) -> Iterator[dict[str, Any]]:
    processes: dict[str, int] = {}
    threads: set[int] = set()
    now = 0.0
    for timeline in timelines:
        name = timeline.name + (" (timeline cut short)" if timeline.truncated else "")
        yield _slice(name, _LAUNCHES_PROCESS, _LAUNCHES_PROCESS, now, now + timeline.microseconds)
        origin = now + timeline.overhead
        for label, spans in timeline.spans.items():
            if label not in processes:
                # Thread numbers are global: each process leaves room for its pipes after its own.
                processes[label] = 100 * (len(processes) + 1)
                yield _name_process(processes[label], label)
            process = processes[label]
            for start, end, site, op, pipe in spans.tolist():
                thread = process + 1 + pipe
                if thread not in threads:
                    threads.add(thread)
                    yield _name("thread_name", process, thread, Pipe(pipe).name)
                event = _slice(
                    OPS[op], process, thread, origin + start / clock_mhz, origin + end / clock_mhz
                )
                if site < len(timeline.sites):
                    event["args"] = {"source": timeline.sites[site]}
                yield event
        now += timeline.microseconds


def _slice(name: str, process: int, thread: int, start: float, end: float) -> dict[str, Any]:
    # Perfetto counts whole nanoseconds and drops slices that overlap, so round both ends alike.
    first, last = round(start * 1000), round(end * 1000)
    times = {"ts": first / 1000, "dur": (last - first) / 1000}
    return {"name": name, "ph": "X", "pid": process, "tid": thread, **times}


def _name_process(process: int, name: str) -> dict[str, Any]:
    return _name("process_name", process, process, name)


def _name(kind: str, process: int, thread: int, name: str) -> dict[str, Any]:
    return {"name": kind, "ph": "M", "pid": process, "tid": thread, "args": {"name": name}}

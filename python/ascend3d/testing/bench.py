"""What `ascend3d bench` reports: each workload's estimate and, on an NPU, its measured time."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from ascend3d.chips import Chip, find_chip
from ascend3d.framework.device import device_chip, npu
from ascend3d.op_host.declaration import NoKernelError
from ascend3d.ops.ball_query import ball_query
from ascend3d.ops.voxel_conv import voxel_conv
from ascend3d.sim.context import simulate
from ascend3d.sim.timing import model_for
from ascend3d.testing.comparison import compare, to_numpy
from ascend3d.testing.execution import Execution
from ascend3d.testing.workloads import (
    BALL_QUERY_WORKLOADS,
    CONV_WORKLOADS,
    BallQueryWorkload,
    ConvWorkload,
)

Workload = BallQueryWorkload | ConvWorkload
Operation = Callable[[Tensor, Tensor], Tensor]

_WARM_UP_CALLS = 3
_ABSENT = "-"


@dataclass
class Row:
    """One line of the table, with what has to be said below it."""

    cells: list[str]
    notes: list[str] = field(default_factory=list)
    failed: bool = False


def select_workloads(text: str) -> list[Workload]:
    """Return the workloads whose name, operator included, contains `text`."""
    workloads: list[Workload] = [*BALL_QUERY_WORKLOADS, *CONV_WORKLOADS]
    chosen = [each for each in workloads if text.strip().lower() in _name(each).lower()]
    if not chosen:
        names = "; ".join(map(_name, workloads))
        raise ValueError(f"--only must be part of a workload's name ({names}), got {text!r}")
    return chosen


class Bench:
    """Fills the table for one chip, simulated or real."""

    def __init__(self, execution: Execution, repeats: int) -> None:
        if execution.name == "cpu":
            raise ValueError("--device must be npu or a chip such as ascend950, got 'cpu'")
        if repeats < 1:
            raise ValueError(f"--repeats must be at least 1, got {repeats}")
        self._device = execution.device
        self._timer: DeviceTimer | None = None
        if execution.is_simulated:
            self._chip = find_chip(execution.name)
        else:
            npu().set_device(self._device.index or 0)
            self._chip = device_chip()
            self._timer = DeviceTimer(self._device, self._chip, repeats)

    @property
    def title(self) -> str:
        """Names the chip and says what the figures are."""
        quality = "" if model_for(self._chip).calibrated else " and uncalibrated for this chip"
        title = f"{self._chip.part}, in microseconds. Estimates are the simulator's{quality}."
        if self._timer is None:
            return title
        return f"{title}\nMeasured: the median of {self._timer.repeats} calls, each from a cold L2."

    @property
    def header(self) -> list[str]:
        """The table's columns."""
        columns = ["Workload", "Estimated", "Latencies doubled", "Limited by"]
        if self._timer is not None:
            columns += ["Measured", "Measured / estimated", "Built-in", "Built-in / measured"]
        return columns

    def row(self, workload: Workload) -> Row:
        """Estimate one workload, and measure it where there is a device."""
        row, inputs = Row([_name(workload)]), workload.inputs()
        ours, built_in = _operations(workload)
        estimated = self._estimate(row, ours, inputs)
        if self._timer is None:
            return row
        expected = to_numpy(ours(*(tensor.float() for tensor in inputs)))
        on_device = [tensor.to(self._device) for tensor in inputs]
        # A wrong result has no time worth reporting.
        comparison = compare(ours(*on_device).cpu(), expected)
        if not comparison.passed:
            row.cells += ["WRONG", *[_ABSENT] * 3]
            row.notes.append(f"{_name(workload)} differs from the CPU's result: {comparison}")
            row.failed = True
            return row
        measured = self._timer.microseconds(partial(ours, *on_device))
        theirs = self._timer.microseconds(partial(built_in, *on_device)) if built_in else None
        row.cells += [_time(measured), _ratio(measured, estimated)]
        row.cells += [_time(theirs), _ratio(theirs, measured)]
        return row

    def _estimate(self, row: Row, ours: Operation, inputs: tuple[Tensor, Tensor]) -> float | None:
        try:
            with simulate(self._chip) as run:
                ours(*inputs)
        except NoKernelError as error:
            row.cells += ["no kernel", _ABSENT, _ABSENT]
            row.notes.append(str(error))
            return None
        doubled = run.microseconds + (run.pessimistic_cycles - run.cycles) / self._chip.clock_mhz
        longest = max(run.launches, key=lambda launch: launch.cycles)
        row.cells += [_time(run.microseconds), _time(doubled), longest.limiting_pipe]
        return run.microseconds


class DeviceTimer:
    """Times calls with the device's own events, from a cold L2 as the estimates assume."""

    def __init__(self, device: torch.device, chip: Chip, repeats: int) -> None:
        self.repeats = repeats
        self._ballast = torch.zeros(chip.l2_bytes, dtype=torch.float32, device=device)  # 4 x L2

    def microseconds(self, call: Callable[[], object]) -> float:
        """Return the median time of `call` on the device."""
        for _ in range(_WARM_UP_CALLS):
            call()
        times = []
        for _ in range(self.repeats):
            start, end = npu().Event(enable_timing=True), npu().Event(enable_timing=True)
            # Reading the ballast empties L2 and leaves nothing to write back. It also keeps the
            # device busy while the host queues the call, so that Python's time is not counted.
            self._ballast.sum()
            start.record()
            call()
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end) * 1e3)
        return statistics.median(times)


def _name(workload: Workload) -> str:
    operator = "ball_query" if isinstance(workload, BallQueryWorkload) else "voxel_conv"
    return f"{operator}: {workload.name}"


def _operations(workload: Workload) -> tuple[Operation, Operation | None]:
    """Return our operator and PyTorch's own, where it has one, as functions of the inputs."""
    if isinstance(workload, BallQueryWorkload):
        radius, count = workload.radius, workload.sample_num
        return partial(ball_query, min_radius=0.0, max_radius=radius, sample_num=count), None
    built_in = torch.conv3d if len(workload.x_shape) == 5 else torch.conv2d
    return (
        partial(voxel_conv, stride=workload.stride, padding=workload.padding),
        partial(built_in, stride=workload.stride, padding=workload.padding),
    )


def _time(microseconds: float | None) -> str:
    return _ABSENT if microseconds is None else f"{microseconds:,.1f}"


def _ratio(numerator: float | None, denominator: float | None) -> str:
    return f"{numerator / denominator:.2f}" if numerator and denominator else _ABSENT

"""Runs each calibration case on the simulator, checks its result, and estimates its full time.

The measured cases move up to 1.2 GB or multiply 8192 x 8192 matrices, so a part of each is
simulated and its cycles are multiplied by `Recording.scale`. Launch overhead is added once.

- Add and GELU: every core streams a fraction of its elements, in the same tiles and buffers.
  L2 shrinks by the same factor, so that the same share of the traffic is written back. On the 950
  the large tile has 21,120 elements for the measured 21,760, whose buffers overrun the usable UB.
- Copy: every core reads one band of 64 rows of a matrix a third as wide. L2 shrinks likewise.
- Matmul: every core computes one output tile over the whole of K, and the factor is the busiest
  core's number of tiles. L2 starts warm, as it is for all but a few of the measured tiles.
- The cases inside UB: a tenth of the 1000 adds; all of the softmax.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ascend3d.chips import Chip, find_chip
from ascend3d.sim.arguments import Output
from ascend3d.sim.build import compile_kernel
from ascend3d.sim.launcher import launch
from ascend3d.sim.report import Run
from ascend3d.sim.timing import Model, estimate
from ascend3d.sim.timing.record import INSTRUCTION, OPS, Pipe
from benchmarks.calibration.published import VECTOR_PIPE_ONLY, Published

_SIDE = 8192  # of the add's, the GELU's and the matmul's matrices
_COPY_SIDE = 12288


@dataclass(frozen=True)
class Recording:
    """What the cores did in the simulated part of a case."""

    chip: Chip
    cores: list[tuple[str, np.ndarray]]
    scale: float
    warm: bool = False

    def microseconds(self, model: Model, pipe: Pipe | None = None) -> float:
        """The estimate for the whole case: its task time, or the mean busy time of `pipe`."""
        shrunk = replace(model, l2_bytes=model.l2_bytes / self.scale, l2_starts_warm=self.warm)
        result = estimate(self.chip, shrunk, self.cores)
        per_cycle = self.scale / self.chip.clock_mhz
        if pipe is not None:
            return result.busy[:, pipe].mean() * per_cycle
        return result.cycles * per_cycle + model.launch_overhead(len(self.cores))


def record(published: Published) -> Recording:
    """Simulate a case; its kernel must pass the checker and compute the right values."""
    return _CASES[published.case](find_chip(published.soc))


def estimated_microseconds(published: Published, recording: Recording, model: Model) -> float:
    """The model's figure for what the vendor measured."""
    return recording.microseconds(model, Pipe.V if published.case in VECTOR_PIPE_ONLY else None)


class _Recorder(Run):
    """Keeps a launch's records, so that they can be timed under several models."""

    def add_launch(self, name, cores, sites):
        self.cores = [(label, np.array(raw).view(INSTRUCTION)) for label, raw in cores]


def _simulate(chip, source, entry, tensors, plan, blocks, expected=None, **tolerance):
    kernel = compile_kernel(Path(__file__).with_name(source), entry, chip)
    arguments = list(tensors)
    if expected is not None:
        arguments.append(Output(expected.shape, expected.dtype))
    if plan:
        arguments.append(struct.pack(f"<{len(plan)}I", *plan))
    recorder = _Recorder(chip)
    outputs = launch(recorder, kernel, arguments, blocks=blocks)
    if expected is not None:
        torch.testing.assert_close(outputs[0], expected, **tolerance)
    return recorder.cores


def _random(*shape, dtype=torch.float16, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed)).sub_(0.5).to(dtype)


def _is_950(chip):
    return chip.architecture == 3510


def _add(
    chip, *, rows=960, one_core=False, tile=None, buffers=1, bypass=False, entry="add", at=None
):
    """`at` places x, x, y, y, z, z in UB; by default two sets of x, y, z lie back to back."""
    blocks = 1 if one_core else chip.vector_cores
    slot, large_tile = (42240, 21120) if _is_950(chip) else (32768, 16384)
    at = at or [slot * index for index in (0, 3, 1, 4, 2, 5)]
    x, y = _random(rows * _SIDE), _random(rows * _SIDE, seed=1)
    plan = (len(x) // blocks, tile or large_tile, buffers, bypass, *at)
    cores = _simulate(chip, "stream.cpp", entry, (x, y), plan, blocks, x + y, rtol=0, atol=0)
    return Recording(chip, cores, _SIDE / rows)


def _gelu(chip):
    rows, tile = 512, 8192
    x = _random(rows * _SIDE, dtype=torch.float32)
    at = [4 * tile * index for index in (0, 2, 0, 0, 1, 3)]
    plan = (len(x) // chip.vector_cores, tile, 2, False, *at)
    expected = torch.nn.functional.gelu(x, approximate="tanh")
    cores = _simulate(chip, "stream.cpp", "gelu", (x,), plan, chip.vector_cores, expected)
    return Recording(chip, cores, _SIDE / rows)


def _copy(chip, to, tile_rows, tile_columns, *, ragged=False, passes=1, strips=1):
    blocks = chip.vector_cores if to == "ub" else chip.cube_cores
    rows, columns = 64, _COPY_SIDE // 3 - ragged
    plan = (rows, columns, tile_rows, tile_columns, columns // strips, passes)
    x = torch.zeros(blocks * rows, columns, dtype=torch.float16)
    cores = _simulate(chip, "copy.cpp", f"copy_to_{to}", (x,), plan, blocks)
    for _, instructions in cores:
        # On the scalar unit's own pipe a barrier orders nothing.
        instructions["pipe"][instructions["op"] == OPS.index("Barrier")] = Pipe.S
    return Recording(chip, cores, 3 * _COPY_SIDE / len(x))


def _matmul(chip, *, one_core=False, tile=None, buffered=False, unit_flag=False):
    m, n = tile or ((256, 256) if _is_950(chip) else (128, 256))
    grid = (1, 1) if one_core else (4, chip.cube_cores // 4)
    block = _SIDE * _SIDE if one_core else 2048 * (1024 if _is_950(chip) else 1536)
    buffering = (4 if _is_950(chip) else 8, 4, 2) if buffered else (1, 1, 1)
    a, b = _random(grid[0] * m, _SIDE), _random(grid[1] * n, _SIDE, seed=1)
    plan = (m, n, _SIDE, *grid, *buffering, unit_flag)
    expected = (a.float() @ b.float().T).half()
    blocks = grid[0] * grid[1]
    cores = _simulate(
        chip, "matmul.cpp", "matmul", (a, b), plan, blocks, expected, rtol=2**-9, atol=2**-9
    )
    return Recording(chip, cores, block / (m * n), warm=True)


def _repeat_add(chip, x_at, y_at, z_at, *, broadcast=False):
    # The measured broadcast case adds in place, which times the same and has no fixed result.
    calls = 100
    x, y = _random(4096, dtype=torch.float32), _random(4096, dtype=torch.float32, seed=1)
    strides = (0, 1) if broadcast else (1, 8)
    expected = y + (x[:512].view(64, 8).repeat(1, 8).flatten() if broadcast else x)
    plan = (x_at, y_at, z_at, *strides, calls)
    cores = _simulate(chip, "resident.cpp", "repeat_add", (x, y), plan, 1, expected)
    return Recording(chip, cores, 1000 / calls)


def _softmax(chip):
    x = _random(128, 128, dtype=torch.float32)
    return Recording(chip, _simulate(chip, "resident.cpp", "softmax", (x,), (), 1, x.softmax(1)), 1)


_STAGGERED = (0, 0x10000, 32512, 0x10000 + 32512, 0x20000, 0x28000)

_CASES: dict[str, Callable[[Chip], Recording]] = {
    "E0": partial(_add, rows=2, one_core=True, tile=4096, entry="scalar_add"),
    "E1": partial(_add, rows=64, one_core=True, tile=4096),
    "E2": partial(_add, tile=4096),
    "E3": _add,
    "E4": partial(_add, buffers=2),
    "E5": partial(_add, buffers=2, bypass=True),
    "E6": partial(_add, buffers=2, bypass=True, tile=16256, at=_STAGGERED),
    "C1": partial(_copy, to="ub", tile_rows=1, tile_columns=64),
    "C2": partial(_copy, to="ub", tile_rows=64, tile_columns=64),
    "C3": partial(_copy, to="ub", tile_rows=64, tile_columns=1024),
    "C4": partial(_copy, to="ub", tile_rows=64, tile_columns=1024, ragged=True),
    "C5": partial(_copy, to="ub", tile_rows=64, tile_columns=1024, passes=4),
    "C6": partial(_copy, to="ub", tile_rows=64, tile_columns=1024, passes=4, strips=4),
    "C7": partial(_copy, to="l1", tile_rows=64, tile_columns=64),
    "C8": partial(_copy, to="l1", tile_rows=64, tile_columns=256),
    "C9": partial(_copy, to="l1", tile_rows=64, tile_columns=256, ragged=True),
    "C10": partial(_copy, to="l1", tile_rows=64, tile_columns=1024, passes=4),
    "C11": partial(_copy, to="l1", tile_rows=64, tile_columns=1024, passes=4, strips=4),
    "M0": partial(_matmul, one_core=True, tile=(64, 64)),
    "M1": partial(_matmul, one_core=True),
    "M2": _matmul,
    "M3": partial(_matmul, buffered=True),
    "M4": partial(_matmul, buffered=True, unit_flag=True),
    "V1": partial(_repeat_add, x_at=0, y_at=0x10100, z_at=0x20000),
    "V2": partial(_repeat_add, x_at=0, y_at=0x4000, z_at=0x10000),
    "V3": _gelu,
    "V4": _softmax,
    "V5": partial(_repeat_add, x_at=0, y_at=0x10100, z_at=0x4020),
    "V6": partial(_repeat_add, x_at=0, y_at=0x10100, z_at=0x20100, broadcast=True),
}

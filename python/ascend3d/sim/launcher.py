"""Runs a compiled kernel in a process of its own, so that a fault cannot take Python with it."""

from __future__ import annotations

import math
import numbers
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from ascend3d.arguments import as_bounded
from ascend3d.chips import Chip
from ascend3d.memory import require_memory
from ascend3d.sim import dialect
from ascend3d.sim.arguments import Argument, InOut, Input, Output, Struct, Workspace
from ascend3d.sim.build import CompiledKernel
from ascend3d.sim.errors import KernelError
from ascend3d.sim.locations import call_stacks
from ascend3d.sim.runtime import runtime_executable
from ascend3d.toolchain import CompileError, run_program, scratch_folder

if TYPE_CHECKING:
    from ascend3d.sim.report import Run

# A step is about one instruction of the host, so an endless loop ends within seconds.
DEFAULT_STEP_LIMIT = 2**32

_MOST_BLOCKS = 65535
# A writable tensor is held by the runtime with its shadow, in a file, and as the result.
_COPIES_IN_MEMORY = 4
_CODE_ADDRESS = re.compile(r"\{(0x[0-9a-f]+)\}")


def launch(
    run: Run,
    kernel: CompiledKernel,
    arguments: Sequence[Argument],
    *,
    blocks: int,
    auto_sync: bool = True,
    step_limit: int = DEFAULT_STEP_LIMIT,
) -> list[torch.Tensor]:
    """Run and check `kernel`, add the launch to `run`, and return each `Output` and `InOut`."""
    chip = run.chip
    as_bounded("blocks", blocks, 1, _MOST_BLOCKS)
    as_bounded("step_limit", step_limit, 1, 2**62)
    if kernel.architecture != chip.architecture:
        raise ValueError(f"{kernel.name} was not compiled for {chip.soc}")
    executable = runtime_executable()
    with scratch_folder() as folder:
        switches = [int(not kernel.isolated), int(bool(auto_sync))]
        settings = [*_describe_chip(chip, kernel.core, blocks), *switches, step_limit]
        command = [executable, kernel.library, folder, *settings]
        for index, argument in enumerate(arguments):
            command += _pass_argument(argument, index, folder)
        done = run_program([str(word) for word in command])
        printed = done.stdout.encode(errors="surrogateescape")  # by the kernel's printf
        sys.stdout.write(printed.decode(errors="replace"))
        if (folder / "failure").exists():
            raise _failure(folder / "failure", kernel, chip)
        if done.returncode != 0:
            reason = done.stderr.strip() or f"it ended with status {done.returncode}"
            raise RuntimeError(f"the simulator could not run {kernel.name}: {reason}")
        _add_to_run(run, kernel, folder)
        return [
            _read_result(folder / f"result{index}", argument)
            for index, argument in enumerate(arguments)
            if isinstance(argument, Output | InOut)
        ]


def _describe_chip(chip: Chip, core: str, blocks: int) -> list[int]:
    cube, vector = dialect.CORES[core]
    resident = chip.cube_cores if cube else chip.vector_cores
    buffers = [chip.ub_bytes, chip.l1_bytes, chip.l0a_bytes, chip.l0b_bytes, chip.l0c_bytes]
    return [chip.architecture, *buffers, chip.bias_table_bytes, blocks, resident, cube, vector]


def _pass_argument(argument: Argument, index: int, folder: Path) -> list[str]:
    """Write the argument's data, and return its four words of the runtime's command line."""
    name = f"argument {index}"
    if isinstance(argument, Input | Output | InOut) and argument.name:
        name = argument.name
    path = folder / f"argument{index}"
    if isinstance(argument, torch.Tensor):
        argument = Input(argument)

    kind, value, element_bytes = "0", "", 1
    if isinstance(argument, Input | InOut):
        tensor = argument.tensor
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"{name} must hold a torch.Tensor, got {type(tensor).__name__}")
        if tensor.device.type != "cpu":
            raise ValueError(f"{name} must be on the CPU, got {tensor.device}")
        path.write_bytes(_bytes_of(tensor.detach().resolve_neg().contiguous()).data)
        kind = "i" if isinstance(argument, Input) else "u"
        value, element_bytes = str(tensor.nbytes), tensor.itemsize
    elif isinstance(argument, Output):
        if not isinstance(argument.dtype, torch.dtype):
            raise TypeError(f"the dtype of {name} must be a torch.dtype, got {argument.dtype!r}")
        if not isinstance(argument.shape, Sequence):
            raise TypeError(f"the shape of {name} must be a tuple, got {argument.shape!r}")
        for size in argument.shape:
            as_bounded(f"each dimension of {name}", size, 0, 2**62)
        element_bytes = argument.dtype.itemsize
        size = math.prod(map(int, argument.shape)) * element_bytes
        require_memory(size * _COPIES_IN_MEMORY, f"simulating {name}")
        kind, value = "o", str(size)
    elif isinstance(argument, Workspace):
        as_bounded("the workspace's size", argument.size, 0, 2**62)
        require_memory(argument.size * _COPIES_IN_MEMORY, "simulating the workspace")
        kind, value, name = "w", str(argument.size), "the workspace"
    elif isinstance(argument, Struct):
        data = argument.tobytes() if isinstance(argument, np.void) else bytes(argument)
        kind, value = "i", str(path.write_bytes(data))
    elif isinstance(argument, numbers.Integral):
        as_bounded(name, int(argument), -(2**63), 2**64 - 1)
        kind, value = "n", str(int(argument))
    elif isinstance(argument, numbers.Real):
        kind, value = "f", repr(float(argument))
    elif argument is not None:
        raise TypeError(
            f"{name} must be a torch.Tensor, Output, InOut, Workspace, struct, bytes, number or "
            f"None, got {type(argument).__name__}"
        )
    return [kind, value, str(element_bytes), name]


def _bytes_of(tensor: torch.Tensor) -> np.ndarray:
    """The memory of a contiguous tensor."""
    return tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8).numpy()


def _read_result(path: Path, argument: Output | InOut) -> torch.Tensor:
    like = argument.tensor if isinstance(argument, InOut) else argument
    result = torch.empty(tuple(like.shape), dtype=like.dtype, device="cpu")
    with path.open("rb") as file:
        file.readinto(_bytes_of(result).data)
    return result


def _add_to_run(run: Run, kernel: CompiledKernel, folder: Path) -> None:
    offsets = tuple(map(int, (folder / "sites").read_bytes().split()))
    sites = [str(stack[0]) for stack in call_stacks(kernel.library, offsets, kernel.definition)]
    labels = (folder / "cores").read_text(encoding="utf-8").splitlines()
    cores = [(label, _read_records(folder / f"records{n}")) for n, label in enumerate(labels)]
    run.add_launch(kernel.name, cores, sites)


def _read_records(path: Path) -> np.ndarray:
    # A mapping holds a file descriptor, and a launch may have thousands of small cores.
    if path.stat().st_size < 2**24:
        return np.fromfile(path, np.uint8)
    return np.memmap(path, np.uint8, mode="r")


def _failure(path: Path, kernel: CompiledKernel, chip: Chip) -> Exception:
    rule, offset, core, message = path.read_text("utf-8", "replace").split("\n", 3)
    if rule == "argument":
        return TypeError(f"{kernel.name}: {message}")
    if rule == "link":
        return CompileError(f"{kernel.name} uses {message}, which is declared but never defined")
    mentioned = [int(address, 16) for address in _CODE_ADDRESS.findall(message)]
    offsets = (int(offset), *mentioned)
    (place, *callers), *others = call_stacks(kernel.library, offsets, kernel.definition)
    remaining = iter(others)
    message = _CODE_ADDRESS.sub(lambda _: str(next(remaining)[0]), message)
    lines = [
        f"{place}: {rule}: {message}",
        *(f"  called from {caller}" for caller in callers),
        f"  in {kernel.name} on {chip.part}" + (f", {core}" if core else ""),
    ]
    return KernelError("\n".join(lines), rule, place.file, place.line)

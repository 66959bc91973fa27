"""Runs CANNBot-DSL kernels on the simulator, through the Ascend C text that they lower to."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Sequence
from typing import Any

import torch

from ascend3d.arguments import dtype_name
from ascend3d.chips import Chip
from ascend3d.op_host.declaration import Problem
from ascend3d.op_host.plan import Plan, plan_for
from ascend3d.op_kernel.lowering import Lowered, lower, require_dsl
from ascend3d.op_kernel.program import DYNAMIC, Program, TensorType
from ascend3d.sim.arguments import InOut, Input, Output
from ascend3d.sim.build import CompiledKernel, compile_kernel
from ascend3d.sim.context import active_run
from ascend3d.sim.launcher import launch
from ascend3d.sim.operators import OPERATOR_STEP_LIMIT
from ascend3d.sim.report import Run

Argument = torch.Tensor | Input | Output | InOut

_ARCHITECTURE = 3510
_ENTRY = "simulated_entry"
# What the vendor's compiler does for the emitted text. Each keeps the line numbers.
_REWRITES = {
    # The scalar unit can load from UB, so those pointers must be real ones.
    r"(\(__ubuf__ \w+\*\))\(uintptr_t\)\(uint64_t\)\((\d+)\)": (
        r"\1sim::host_pointer(sim::Address(sim::Space::UB, \2))"
    ),
    r"(__simd_vf__ .*\n\{)": r"\1 sim::VectorFunction vector_function;",
    # The prologue's wrappers are the C API's calls.
    r"cannbotdsl_\d+::cannbotdsl_": "asc_",
}


def run_dsl_kernel(entry: Any, arguments: Sequence[Argument]) -> list[torch.Tensor]:
    """Lower a CANNBot-DSL kernel, then run, check and time it on the simulated ascend950.

    Call it inside `simulate`. A fault raises `KernelError` with the kernel's Python line.

    Args:
        entry: A ``@cannbotdsl.host`` function that takes only tensors, and launches one
            kernel on a constant number of blocks.
        arguments: One for each parameter of `entry`: a tensor that the kernel reads, an `Output`
            that it must fill, or an `InOut`.

    Returns:
        One new tensor for each `Output` and `InOut`, in order.
    """
    run = _current_run()
    require_dsl()
    from ascend3d.op_kernel import dsl

    tensors = [_type_of(argument) for argument in arguments]
    lowered = dsl.translate(entry, tensors)
    kernel = _compile(lowered, tensors, run.chip, lowered.kernel)
    return launch(run, kernel, arguments, blocks=lowered.blocks)


def run_program(program: Program, arguments: Sequence[Argument]) -> list[torch.Tensor]:
    """Like `run_dsl_kernel`, for a program of fixed sizes, whose lowering is cached."""
    run = _current_run()
    kernel, blocks = _compiled(program, run.chip, None)
    return launch(run, kernel, arguments, blocks=blocks, step_limit=OPERATOR_STEP_LIMIT)


def simulate_plan(
    run: Run, problem: Problem, tensors: Sequence[torch.Tensor | None], plan: Plan | None = None
) -> list[torch.Tensor]:
    """Run a DSL operator as its tiling plans it, or as `plan` says."""
    plan = plan or plan_for(problem, run.chip)
    outputs = [
        Output(output.shape, getattr(torch, output.dtype), name=name)
        for output, name in zip(plan.outputs, problem.operator.outputs, strict=True)
    ]
    kernel, blocks = _compiled(plan.program, run.chip, problem.operator.name)
    inputs = [
        Input(tensor, problem.operator.inputs[operand.source].name)
        for tensor, operand in zip(plan.arrange(tensors), plan.inputs, strict=True)
    ]
    results = launch(
        run, kernel, [*inputs, *outputs, *plan.sizes], blocks=blocks, step_limit=OPERATOR_STEP_LIMIT
    )
    return [
        result.reshape(shape) for result, shape in zip(results, problem.output_shapes, strict=True)
    ]


def _current_run() -> Run:
    run = active_run()
    if run is None:
        raise RuntimeError("a DSL kernel runs only inside `with simulate('ascend950'):`")
    if run.chip.architecture != _ARCHITECTURE:
        raise ValueError(f"CANNBot-DSL kernels need soc 'ascend950', got {run.chip.soc!r}")
    return run


def _type_of(argument: Argument) -> TensorType:
    typed = argument.tensor if isinstance(argument, Input | InOut) else argument
    if not isinstance(typed, torch.Tensor | Output):
        raise TypeError(
            f"arguments must be tensors, Input, Output or InOut, got {type(argument).__name__}"
        )
    return TensorType(tuple(typed.shape), dtype_name(typed.dtype))


_lower_once = functools.lru_cache(maxsize=256)(lower)


def _compiled(program: Program, chip: Chip, name: str | None) -> tuple[CompiledKernel, int]:
    lowered = _lower_once(program)
    return _compile(lowered, program.tensors, chip, name or lowered.kernel), lowered.blocks


def _compile(
    lowered: Lowered, tensors: Sequence[TensorType], chip: Chip, name: str
) -> CompiledKernel:
    """Compile the emitted text behind an entry that takes bare pointers."""
    source = lowered.source
    for pattern, replacement in _REWRITES.items():
        source = re.sub(pattern, replacement, source)
    core = (
        "mix" if "KERNEL_TYPE_MIX_AIC_1_2" in source else "cube" if "__cube__" in source else None
    )
    lines = [f'#line 1 "{lowered.kernel}.asc"']
    for number, line in enumerate(source.split("\n"), start=1):
        if origin := lowered.python_lines.get(number):
            lines.append(f"#line {origin[1]} {json.dumps(origin[0], ensure_ascii=False)}")
            line += f'\n#line {number + 1} "{lowered.kernel}.asc"'
        lines.append(line)
    sizes = sum(tensor.shape.count(DYNAMIC) for tensor in tensors)
    pointers = [f"GM_ADDR tensor{index}" for index in range(len(tensors))]
    parameters = ", ".join(pointers + [f"int64_t size{index}" for index in range(sizes)])
    lines.append(f'extern "C" __global__ __aicore__ void {_ENTRY}({parameters})')
    lines.append(f"{{ {lowered.call}; }}\n")
    # Without __NPU_ARCH__ the text's prologue of compiler intrinsics drops out.
    return compile_kernel(
        "\n".join(lines), _ENTRY, chip, defines={"__NPU_ARCH__": None}, core=core, name=name
    )

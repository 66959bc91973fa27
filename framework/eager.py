"""Running an operator on `npu` tensors: on their device, on its current stream, without waiting."""

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ascend3d.framework.binding import load_binding
from ascend3d.framework.builtin import compute_builtin
from ascend3d.framework.cann import require_package
from ascend3d.framework.device import device_chip, npu
from ascend3d.op_host.declaration import Problem
from ascend3d.op_host.plan import Plan, plan_for
from ascend3d.op_kernel.lowering import launcher

# The values of aclFormat whose storage is plain row-major: NCHW, NHWC, ND and NCDHW.
_ND = 2
_PLAIN_FORMATS = (0, 1, _ND, 30)


def run_operator(problem: Problem, tensors: Sequence[Any]) -> list[Tensor]:
    """Queue one checked call. `tensors` may be non-contiguous, with None for an absent input."""
    chip = device_chip()
    is_dsl = problem.operator.kernel.language == "dsl"
    if is_dsl and not problem.has_kernel(chip.soc) and not problem.is_empty:
        return compute_builtin(problem, tensors)
    outputs = [
        torch.empty(shape, dtype=getattr(torch, dtype), device=tensors[0].device)
        for shape, dtype in zip(problem.output_shapes, problem.output_dtypes, strict=True)
    ]
    if problem.is_empty:
        return outputs
    if is_dsl:
        launch_dsl_kernel(problem, tensors, outputs)
    else:
        problem.require_kernel(chip.soc)
        require_package(chip.soc)
        inputs = [None if tensor is None else _plain(tensor).contiguous() for tensor in tensors]
        getattr(load_binding(), problem.operator.name)(*inputs, *problem.attribute_values, *outputs)
    return outputs


def launch_dsl_kernel(
    problem: Problem, tensors: Sequence[Tensor | None], outputs: Sequence[Tensor]
) -> None:
    """Rearrange the inputs as the kernel's plan asks, and launch it into `outputs`."""
    with npu().device(outputs[0].device):
        plan, launch = _prepared(problem)
        operands = plan.arrange([None if tensor is None else _plain(tensor) for tensor in tensors])
        # Reading the handle empties torch_npu's host-side queue, so earlier work stays earlier.
        stream = npu().current_stream().npu_stream
        launch([tensor.data_ptr() for tensor in (*operands, *outputs)], stream, plan.sizes)


@lru_cache(maxsize=1024)
def _prepared(problem: Problem) -> tuple[Plan, Callable[..., None]]:
    plan = plan_for(problem, device_chip())
    return plan, launcher(plan.program)


def _plain(tensor: Tensor) -> Tensor:
    """Built-in operators may leave a tensor in a blocked format, which its strides do not show."""
    torch_npu = sys.modules["torch_npu"]
    if int(torch_npu.get_npu_format(tensor)) in _PLAIN_FORMATS:
        return tensor
    return torch_npu.npu_format_cast(tensor, _ND)

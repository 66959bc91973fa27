"""What a DSL operator becomes on a chip or dtype that its kernel does not take.

`<name>.py` defines `compute(*inputs, **canonical_attributes)` in plain PyTorch, with no shape that
depends on data. It runs eagerly on the device, and is traced into GE's built-in nodes. Where ONNX
has a standard operator for it, the module sets `STANDARD_IN_ONNX`, and it is exported that way too.
"""

from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from torch import Tensor

from ascend3d.op_host.declaration import Operator, Problem


def _module(operator: Operator) -> ModuleType:
    return import_module(f"{__name__}.{operator.name}")


def compute_builtin(problem: Problem, tensors: Sequence[Tensor | None]) -> list[Tensor]:
    """The problem's outputs, from PyTorch's own operators."""
    outputs = _module(problem.operator).compute(*tensors, **problem.attributes)
    return [outputs] if isinstance(outputs, Tensor) else list(outputs)


def is_standard_in_onnx(operator: Operator) -> bool:
    """Whether the operator exports as standard ONNX operators rather than as a custom node."""
    return operator.kernel.language == "dsl" and hasattr(_module(operator), "STANDARD_IN_ONNX")

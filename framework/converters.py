"""Which GE nodes one call of our operators becomes under `torch.compile` with TorchAir."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ascend3d.arguments import dtype_name
from ascend3d.chips import Chip
from ascend3d.framework.builtin import compute_builtin
from ascend3d.framework.device import device_chip, has_device
from ascend3d.framework.inline import inline
from ascend3d.framework.nodes import launch_node, operator_node, why_no_dsl_nodes
from ascend3d.op_host.declaration import Operator
from ascend3d.op_host.plan import plan_for
from ascend3d.sim.context import active_run


def convert_call(operator: Operator, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Convert one call, whose arguments follow the operator's torch schema."""
    count = len(operator.inputs)
    inputs = [*arguments[:count], *[None] * (count - len(arguments))]
    names = [attribute.name for attribute in operator.attributes]
    attributes = dict(zip(names, arguments[count:], strict=False), **keywords)
    metas = [None if tensor is None else tensor.meta for tensor in inputs]
    problem = operator.resolve(
        [None if meta is None else meta.shape for meta in metas],
        [None if meta is None else dtype_name(meta.dtype) for meta in metas],
        attributes,
        require=lambda *_: None,  # the fake kernel has checked, and more guards would specialise
    )
    chip = _target_chip()
    if operator.kernel.language == "ascendc":
        outputs = operator_node(operator, inputs, problem.attributes)
    elif chip is None or not problem.has_kernel(chip.soc):
        outputs = inline(compute_builtin, problem, inputs)
    elif reason := why_no_dsl_nodes():
        warnings.warn(f"{operator.name} becomes built-in nodes: {reason}", stacklevel=1)
        outputs = inline(compute_builtin, problem, inputs)
    elif all(isinstance(size, int) for shape in problem.shapes for size in shape or ()):
        outputs = launch_node(problem, chip, inline(plan_for(problem, chip).arrange, inputs))
    else:
        outputs = operator_node(operator, inputs, attributes)
    return outputs[0] if len(outputs) == 1 else outputs


def _target_chip() -> Chip | None:
    """The device's chip, or the simulated one. With neither, the graph must suit every chip."""
    if has_device():
        return device_chip()
    run = active_run()
    return None if run is None else run.chip

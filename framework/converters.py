"""Which GE nodes one call of our operators becomes under `torch.compile` with TorchAir."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torchair._ge_concrete_graph.fx2ge_converter import get_or_auto_gen_converter, set_ge_outputs

from ascend3d.chips import Chip
from ascend3d.framework.builtin import compute_builtin
from ascend3d.framework.device import device_chip, has_device
from ascend3d.framework.nodes import GeTensor, launch_node, operator_node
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
        [None if meta is None else str(meta.dtype).removeprefix("torch.") for meta in metas],
        attributes,
        require=lambda *_: None,  # the fake kernel has checked, and more guards would specialise
    )
    chip = _target_chip()
    if operator.kernel.language == "ascendc":
        outputs = operator_node(operator, inputs, problem.attributes)
    elif chip is None or not problem.has_kernel(chip.soc):
        outputs = _inline(partial(compute_builtin, problem), inputs)
    elif all(isinstance(size, int) for shape in problem.shapes for size in shape or ()):
        outputs = launch_node(problem, chip, _inline(plan_for(problem, chip).arrange, inputs))
    else:
        outputs = operator_node(operator, inputs, attributes)
    return outputs[0] if len(outputs) == 1 else outputs


def _target_chip() -> Chip | None:
    """The device's chip, or the simulated one. With neither, the graph must suit every chip."""
    if has_device():
        return device_chip()
    run = active_run()
    return None if run is None else run.chip


def _inline(
    function: Callable[[Sequence[Any]], Sequence[torch.Tensor]], inputs: Sequence[GeTensor | None]
) -> list[GeTensor]:
    """Add the built-in nodes that TorchAir has for each PyTorch operator that `function` calls."""
    present = [tensor for tensor in inputs if tensor is not None]

    def on_present(*tensors: torch.Tensor) -> Sequence[torch.Tensor]:
        remaining = iter(tensors)
        return function([None if each is None else next(remaining) for each in inputs])

    # Detached, so that one tensor given twice still makes two placeholders.
    with present[0].meta.fake_mode:
        traced = make_fx(on_present)(*(tensor.meta.detach() for tensor in present))
    traced.graph.eliminate_dead_code()
    return list(_Converting(traced).run(*present))


class _Converting(torch.fx.Interpreter):
    """Runs a graph on GE tensors, so that each operator adds its nodes."""

    def run_node(self, node: torch.fx.Node) -> Any:
        if node.op != "call_function":
            return super().run_node(node)
        arguments, keywords = self.fetch_args_kwargs_from_env(node)
        converter = get_or_auto_gen_converter(node.target)
        meta = node.meta["val"]
        extra = {"meta_outputs": meta} if converter.require_meta else {}
        arguments = [list(each) if isinstance(each, list) else each for each in arguments]
        outputs = converter(*arguments, **keywords, **extra)
        set_ge_outputs(outputs, meta)
        return outputs

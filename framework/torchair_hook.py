"""Making TorchAir find our converters, without importing it."""

from collections.abc import Callable
from typing import Any

from ascend3d.op_host.declaration import Operator


def attach_converter(operator: Operator, overload: Any) -> None:
    """Make calls of `overload` become the GE nodes of an operator that has an Ascend kernel."""

    def convert(*arguments: Any, **keywords: Any) -> Any:
        from ascend3d.framework.converters import convert_call

        return convert_call(operator, arguments, keywords)

    _attach(overload, convert)


def attach_inlined(overload: Any, function: Callable[..., Any]) -> None:
    """Make calls of `overload` become the built-in nodes of `function`, on the same arguments."""

    def convert(*arguments: Any) -> Any:
        from ascend3d.framework.inline import inline

        return inline(function, *arguments)

    _attach(overload, convert)


def _attach(overload: Any, convert: Any) -> None:
    """Leave a converter where `torchair.register_fx_node_ge_converter` would.

    Calling that function would import TorchAir, which takes seconds and fails without CANN.
    """
    convert.require_meta = False
    overload._ge_converter = convert

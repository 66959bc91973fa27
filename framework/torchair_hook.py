"""Making TorchAir find our converters, without importing it."""

from typing import Any

from ascend3d.op_host.declaration import Operator


def attach_converter(operator: Operator, overload: Any) -> None:
    """Leave the operator's converter where `torchair.register_fx_node_ge_converter` would.

    Calling that function would import TorchAir, which takes seconds and fails without CANN.
    """

    def convert(*arguments: Any, **keywords: Any) -> Any:
        from ascend3d.framework.converters import convert_call

        return convert_call(operator, arguments, keywords)

    convert.require_meta = False  # type: ignore[attr-defined]
    overload._ge_converter = convert

"""How our operators, dtypes and attributes are spelled in GE."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ascend3d.op_host.attributes import Attribute
from ascend3d.op_host.declaration import Operator

LAUNCH_TYPE = "Ascend3dLaunch"
"""The node that launches one DSL kernel, planned for fixed shapes, on rearranged operands."""

KEEP_DTYPE = "_keep_dtype"
"""GE's mark for a node whose inputs no precision mode may lower."""

HOST_SCHEDULED = "_force_unknown_shape"
"""GE's mark for a node to call on every run. Otherwise it replays what the first call launched."""


class GeDtype(NamedTuple):
    """A member of `ge::DataType`."""

    name: str
    value: int


GE_DTYPES = {
    "float32": GeDtype("DT_FLOAT", 0),
    "float16": GeDtype("DT_FLOAT16", 1),
    "int32": GeDtype("DT_INT32", 3),
    "int64": GeDtype("DT_INT64", 9),
    "float64": GeDtype("DT_DOUBLE", 11),
    "bfloat16": GeDtype("DT_BF16", 27),
}
DTYPE_NAMES = {dtype.value: name for name, dtype in GE_DTYPES.items()}

ATTRIBUTE_TYPES = {"float": "Float", "int": "Int", "ints": "ListInt"}


def ge_type(operator: Operator) -> str:
    """The operator's node type. Without the prefix it would shadow a built-in of the same name."""
    return f"Ascend3d{operator.type_name}"


def to_ge_value(attribute: Attribute, value: Any) -> Any:
    """A user's value as a node holds it. GE has no None: unset is 0 or an empty list."""
    typed = attribute.typed(value)
    if typed is None:
        return () if attribute.kind == "ints" else 0
    return typed


def from_ge_values(operator: Operator, values: Mapping[str, Any]) -> dict[str, Any]:
    """A node's attributes as `Operator.resolve` takes them."""
    return {
        attribute.name: values[attribute.name]
        for attribute in operator.attributes
        if attribute.default is not None or values[attribute.name]
    }

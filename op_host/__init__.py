"""Each operator's declaration and tiling, in a folder of its name."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from ascend3d.arguments import one_of
from ascend3d.op_host.declaration import Operator, Shape


@cache
def operators() -> tuple[Operator, ...]:
    """Every operator that has an Ascend kernel, in order of name."""
    folders = sorted(path.parent.name for path in Path(__file__).parent.glob("*/declaration.py"))
    return tuple(import_module(f"{__name__}.{name}.declaration").OPERATOR for name in folders)


def find_operator(name: str) -> Operator:
    """Return the operator called `name`, written as "BallQuery" or as "ball_query"."""
    for operator in operators():
        if str(name).lower() in (operator.name, operator.type_name.lower()):
            return operator
    known = one_of(operator.type_name for operator in operators())
    raise ValueError(f"the operator must be {known}, got {name!r}")


def infer_shape(
    operator: str, shapes: Sequence[Sequence[int] | None], /, **attributes: Any
) -> list[Shape]:
    """Return an operator's output shapes, as GE infers them.

    `shapes` holds one shape per input. A dimension of -1 is unknown, and so is the rank of `(-2,)`.
    Checks that need a size which is unknown are left for the real call.
    """
    if not isinstance(shapes, (list, tuple)):
        raise TypeError(f"shapes must be a list with one shape per input, got {shapes!r}")
    return find_operator(operator).infer_shape(shapes, attributes)

"""The values that a shape rule computes with.

A rule is written once and run on four kinds of number: plain ints, PyTorch's symbolic ints, the
`UNKNOWN` dimension of a dynamic graph, and expressions that print themselves as C++. So it never
branches on a size or an attribute, only on ranks and on whether an optional input is there. It uses
`+ - * // %` (dividing only what it has required to be non-negative, by what it has required to be
positive), comparisons, and `&` and `|` to join conditions.
"""

from typing import Any, Protocol

DYNAMIC_DIM = -1
DYNAMIC_RANK = (-2,)

Number = Any
Dims = tuple[Number, ...]


class Require(Protocol):
    """States one constraint. `message` has a `{}` for each of `values`."""

    def __call__(self, condition: Any, message: str, *values: Number) -> None: ...


class _Unknown:
    """A size that is only known at run time. Whatever is computed from it is unknown too."""

    def _absorb(self, other: object) -> "_Unknown":
        return self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _absorb
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _absorb
    __and__ = __rand__ = __or__ = __ror__ = __lt__ = __le__ = __gt__ = __ge__ = _absorb
    __eq__ = __ne__ = _absorb  # type: ignore[assignment]

    def __bool__(self) -> bool:
        raise TypeError("a shape rule must not branch on a size")

    def __repr__(self) -> str:
        return str(DYNAMIC_DIM)


UNKNOWN = _Unknown()


def describe_violation(message: str, *values: Number) -> str:
    """Fill in a constraint's message."""
    return message.format(*(f"{v:g}" if isinstance(v, float) else v for v in values))


def require_known(condition: Any, message: str, *values: Number) -> None:
    """Raise on a false condition. An unknown one waits for the real shape."""
    if condition is not UNKNOWN and not condition:
        raise ValueError(describe_violation(message, *values))

"""Short vectors for Numba kernels: `WIDTH` values that are worked on at once.

Numba vectorises a floating-point minimum or a search only under `fastmath`, which would change
indices. These are LLVM's own vectors, so each step rounds as the scalar one does, on every
processor. Comparisons, `& |` and, for floats, `+ - *` work lane by lane; a scalar on the right
stands for all lanes. Nothing here checks bounds, orders NaN, or can be called from Python.
"""

import operator
from collections.abc import Callable
from typing import Any

from ascend3d.cpu.jit import (
    cgutils,
    intrinsic,
    ir,
    models,
    overload,
    register_model,
    trailing_zeros,
    types,
)

WIDTH = 16


_INT32 = ir.IntType(32)


class Lanes(types.Type):
    """The Numba type of `WIDTH` floats, signed integers or booleans."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes({dtype}, {WIDTH})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


def _indices(values: Any) -> Any:
    return ir.Constant(ir.VectorType(_INT32, WIDTH), list(values))


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, lanes: Lanes) -> Any:
    if isinstance(given, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    scalar = context.cast(builder, value, given, lanes.dtype)
    first = builder.insert_element(empty, scalar, _INT32(0))
    return builder.shuffle_vector(first, empty, _indices([0] * WIDTH))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, start = signature.args[:2]
    data = context.make_array(array)(context, builder, arguments[0]).data
    element = builder.gep(data, [context.cast(builder, arguments[1], start, types.intp)])
    return builder.bitcast(element, context.get_value_type(Lanes(array.dtype)).as_pointer())


def _compare(builder: Any, symbol: str, a: Any, b: Any) -> Any:
    if isinstance(a.type.element, ir.IntType):
        return builder.icmp_signed(symbol, a, b)
    return builder.fcmp_ordered(symbol, a, b)


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """`array.flat[start : start + WIDTH]` of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return Lanes(array.dtype)(array, start), generate


@intrinsic
def store(_: Any, array: Any, start: Any, value: Any) -> Any:
    """`array.flat[start : start + WIDTH] = value` for a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _as_lanes(context, builder, arguments[2], value, Lanes(array.dtype))
        builder.store(vector, _address(context, builder, signature, arguments), align=1)

    return types.none(array, start, value), generate


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, 2, ... as int32."""
    return Lanes(types.int32)(), lambda *_: _indices(range(WIDTH))


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes of `mask`, and `other`, which may be a scalar, in the rest."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        rest = _as_lanes(context, builder, arguments[2], other, chosen)
        return builder.select(arguments[0], arguments[1], rest)

    return chosen(mask, chosen, other), generate


@intrinsic
def to_bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, whose bit i is lane i."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(mask), generate


@intrinsic
def ordinal(_: Any, lanes: Any) -> Any:
    """The bits of float32 lanes as int32. Floats that are not negative keep their order."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.VectorType(_INT32, WIDTH))

    return Lanes(types.int32)(lanes), generate


@intrinsic
def join(_: Any, high: Any, low: Any) -> Any:
    """`high << 32 | low` as int64, for int32 lanes and a scalar, neither negative."""
    wide = Lanes(types.int64)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        widened = builder.zext(arguments[0], context.get_value_type(wide))
        shifted = builder.shl(widened, ir.Constant(widened.type, [32] * WIDTH))
        return builder.or_(shifted, _as_lanes(context, builder, arguments[1], low, wide))

    return wide(high, low), generate


def _reduction(name: str, symbol: str) -> Any:
    def typer(_: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            (vector,) = arguments
            if isinstance(lanes.dtype, types.Integer):
                function = cgutils.get_or_insert_function(
                    builder.module,
                    ir.FunctionType(vector.type.element, [vector.type]),
                    f"llvm.vector.reduce.s{name}.v{WIDTH}{vector.type.element}",
                )
                return builder.call(function, [vector])
            for level in reversed(range(WIDTH.bit_length() - 1)):
                partners = _indices(lane ^ (1 << level) for lane in range(WIDTH))
                other = builder.shuffle_vector(vector, vector, partners)
                vector = builder.select(_compare(builder, symbol, vector, other), vector, other)
            return builder.extract_element(vector, _INT32(0))

        return lanes.dtype(lanes), generate

    return intrinsic(typer)


def _lanewise(emit: Callable[[Any, Any, Any], Any], dtype: Any = None) -> Any:
    def typer(_: Any, lanes: Any, other: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            second = _as_lanes(context, builder, arguments[1], other, lanes)
            return emit(builder, arguments[0], second)

        return Lanes(dtype or lanes.dtype)(lanes, other), generate

    return intrinsic(typer)


def _define(function: Any, emit: Callable[[Any, Any, Any], Any], dtype: Any = None) -> None:
    apply = _lanewise(emit, dtype)
    overload(function)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Lanes) else None)


first_lane: Any = trailing_zeros  # of a mask from `to_bits`, which must not be empty
smallest = _reduction("min", "<")
largest = _reduction("max", ">")
minimum = _lanewise(lambda builder, a, b: builder.select(_compare(builder, "<", a, b), a, b))
maximum = _lanewise(lambda builder, a, b: builder.select(_compare(builder, ">", a, b), a, b))

_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.lt, lambda builder, a, b: _compare(builder, "<", a, b), types.boolean)
_define(operator.le, lambda builder, a, b: _compare(builder, "<=", a, b), types.boolean)
_define(operator.ge, lambda builder, a, b: _compare(builder, ">=", a, b), types.boolean)
_define(operator.eq, lambda builder, a, b: _compare(builder, "==", a, b), types.boolean)
_define(operator.ne, lambda builder, a, b: _compare(builder, "!=", a, b), types.boolean)

"""A matrix product over scattered rows, which keeps a tile of its sums in vector registers.

BLAS needs its rows gathered before and scattered after, which for a sparse convolution costs more
than the product. Numba keeps no two-dimensional tile in registers, so the tile is written in LLVM.
"""

from typing import Any

import numpy as np

from ascend3d.cpu.jit import binding, cgutils, intrinsic, ir, types
from ascend3d.cpu.parallel import kernel
from ascend3d.cpu.prefetch import emit_prefetch

_FEATURES = binding.get_host_cpu_features()
VECTOR_BYTES = 64 if _FEATURES.get("avx512f") else 32 if _FEATURES.get("avx") else 16
# Six rows of four vectors and their operands need 29 registers; x86 before AVX-512 has 16.
_HAS_32_REGISTERS = VECTOR_BYTES == 64 or "sse2" not in _FEATURES

_INDEX = ir.IntType(64)


def _tile(rows: int, vectors: int) -> Any:
    """An intrinsic that does `add_products` for `rows` pairs and `vectors` vectors of columns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        c, a, b, pairs = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:4], arguments, strict=False)
        )
        first, last, column, pitch, step = arguments[4:]
        depth, width = cgutils.unpack_tuple(builder, b.shape)
        bits = signature.args[0].dtype.bitwidth
        lanes = VECTOR_BYTES * 8 // bits
        vector = ir.VectorType(context.get_value_type(signature.args[0].dtype), lanes)
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{lanes}f{bits}"
        )

        def vectors_of(array: Any, row: Any) -> list[Any]:
            start = builder.gep(array.data, [builder.add(builder.mul(row, width), column)])
            start = builder.bitcast(start, vector.as_pointer())
            return [builder.gep(start, [_INDEX(number)]) for number in range(vectors)]

        def pair(row: int, side: int) -> Any:
            # Spare rows repeat the last pair. They store the same sums again, so no tail is needed.
            number = builder.add(first, _INDEX(row))
            number = builder.select(builder.icmp_signed("<", number, last), number, last)
            at = builder.add(builder.mul(number, _INDEX(2)), _INDEX(side))
            return builder.sext(builder.load(builder.gep(pairs.data, [at])), _INDEX)

        def broadcast(value: Any) -> Any:
            single = builder.insert_element(vector(ir.Undefined), value, _INDEX(0))
            return builder.shuffle_vector(
                single, single, ir.VectorType(ir.IntType(32), lanes)(None)
            )

        sources = [builder.gep(a.data, [builder.mul(pair(row, 0), pitch)]) for row in range(rows)]
        # Gathered rows follow no pattern that the processor could fetch ahead by itself.
        for row in range(rows, 2 * rows):
            coming = builder.gep(a.data, [builder.mul(pair(row, 0), pitch)])
            for line in range(max(vectors * VECTOR_BYTES // 64, 1)):
                emit_prefetch(builder, coming, 64 * line)
        targets = [vectors_of(c, pair(row, 1)) for row in range(rows)]
        sums = [
            [cgutils.alloca_once_value(builder, builder.load(at, align=1)) for at in target]
            for target in targets
        ]
        with cgutils.for_range(builder, depth) as loop:
            factors = [builder.load(at, align=1) for at in vectors_of(b, loop.index)]
            offset = builder.mul(loop.index, step)
            for source, totals in zip(sources, sums, strict=True):
                value = broadcast(builder.load(builder.gep(source, [offset])))
                for factor, total in zip(factors, totals, strict=True):
                    added = builder.call(multiply_add, [value, factor, builder.load(total)])
                    builder.store(added, total)
        for target, totals in zip(targets, sums, strict=True):
            for at, total in zip(target, totals, strict=True):
                builder.store(builder.load(total), at, align=1)

    def typer(
        _: Any,
        c: Any,
        a: Any,
        b: Any,
        pairs: Any,
        first: Any,
        last: Any,
        column: Any,
        pitch: Any,
        step: Any,
    ) -> Any:
        return types.none(c, a, b, pairs, *[types.int64] * 5), generate

    return intrinsic(typer)


_tile_6x4, _tile_6x2, _tile_8x1 = _tile(6, 4), _tile(6, 2), _tile(8, 1)


@kernel
def add_products(
    c: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    pairs: np.ndarray,
    begin: int,
    end: int,
    pitch: int,
    step: int,
) -> None:
    """`c[t] += sum(a.flat[s * pitch + d * step] * b[d] for d)`, for (s, t) in `pairs[begin:end]`.

    All arrays are contiguous, `b` and `c` are equally many whole vectors wide, and no `t` repeats.
    Each sum is taken in order of `d`, whichever pairs it shares a tile with.
    """
    lanes = VECTOR_BYTES // c.itemsize
    column, width = 0, c.shape[1]
    while _HAS_32_REGISTERS and column + 4 * lanes <= width:
        for first in range(begin, end, 6):
            _tile_6x4(c, a, b, pairs, first, end - 1, column, pitch, step)
        column += 4 * lanes
    while column + 2 * lanes <= width:
        for first in range(begin, end, 6):
            _tile_6x2(c, a, b, pairs, first, end - 1, column, pitch, step)
        column += 2 * lanes
    if column < width:
        for first in range(begin, end, 8):
            _tile_8x1(c, a, b, pairs, first, end - 1, column, pitch, step)

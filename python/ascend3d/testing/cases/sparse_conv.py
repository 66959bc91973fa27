"""Built-in accuracy cases of the sparse convolution."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from ascend3d.op_kernel.sparse_conv import BLOCK_ROWS
from ascend3d.testing.cases import Case, Shapes

# Name, input rows, blocks of output rows, pairs, and the shape of the weight.
_FIXED = [
    ("3x3x3, 64 channels", 9000, 71, 50_000, (64, 27, 64)),
    ("first layer of SECOND", 3000, 24, 12_000, (16, 27, 4)),
    ("ragged channels, streamed weights", 500, 3, 2500, (150, 35, 75)),
    ("every neighbour present", 256, 2, 2048, (20, 8, 24)),
    ("mostly empty taps and blocks", 9000, 71, 40, (64, 27, 64)),
    ("no pairs", 0, 1, 0, (16, 27, 4)),
    ("no output rows", 10, 0, 0, (16, 27, 4)),
]


def cases(rng: np.random.Generator) -> Iterator[Case]:
    """Usual layers, and tables from empty to full, with rows in order and shuffled."""
    for number, (name, rows, blocks, pairs, weight) in enumerate(_FIXED):
        filters, taps, channels = weight
        bias = None if filters == 64 else (filters,)
        shapes = [(rows, channels), weight, (pairs, 2), (taps, blocks + 1), bias]
        for dtype in ("float16" if channels in (4, 64) else "bfloat16", "float32"):
            maker = partial(make_inputs, in_order=number % 2 == 0)
            yield Case("sparse_conv", name, shapes, dtype, make_inputs=maker)


def make_inputs(
    rng: np.random.Generator, shapes: Shapes, attributes: Mapping[str, Any], in_order: bool = False
) -> list[np.ndarray | None]:
    """Standard normal values, and a random table with as many pairs as `pairs` has rows."""
    features, weight, pairs, starts, bias = (shape or () for shape in (*shapes, None)[:5])
    taps, rows = starts[0], (starts[1] - 1) * BLOCK_ROWS
    per_tap = min(features[0], rows)
    if pairs[0] > taps * per_tap:
        raise ValueError(f"pairs must have at most {taps * per_tap} rows here, got {pairs[0]}")
    counts = rng.multivariate_hypergeometric([per_tap] * taps, pairs[0])
    table, bounds, first = [], [], 0
    for count in counts:
        inputs = rng.choice(features[0], count, replace=False)
        outputs = rng.choice(rows, count, replace=False)
        if in_order:
            inputs, outputs = np.sort(inputs), np.sort(outputs)
        table.append(
            np.stack([inputs, outputs], 1)[np.argsort(outputs // BLOCK_ROWS, kind="stable")]
        )
        bounds.append(first + np.searchsorted(np.sort(outputs), np.arange(0, rows + 1, BLOCK_ROWS)))
        first += count
    return [
        rng.standard_normal(features, np.float32),
        rng.standard_normal(weight, np.float32),
        np.concatenate(table),
        np.stack(bounds),
        rng.standard_normal(bias, np.float32) if bias else None,
    ]

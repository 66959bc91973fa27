"""Accuracy cases. Each operator has a module of its name here, with its built-in ones.

That module defines `cases(rng)`, which yields them. It may define `make_inputs(rng, shapes,
attributes)`, which returns an array or None per shape; by default the values are standard normal.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ascend3d.op_host import find_operator
from ascend3d.op_host.declaration import Problem

Shapes = Sequence[tuple[int, ...] | None]
MakeInputs = Callable[[np.random.Generator, Shapes, Mapping[str, Any]], Sequence[np.ndarray | None]]


@dataclass(frozen=True, eq=False)
class Case:
    """One call to check. `dtype` is that of the first input; the others follow from it.

    `make_inputs` stands in for the operator's own, for a case that needs particular values.
    """

    operator: str
    name: str
    shapes: Shapes
    dtype: str
    attributes: Mapping[str, Any] = field(default_factory=dict)
    make_inputs: MakeInputs | None = None

    def dtypes(self) -> tuple[str | None, ...]:
        """The dtype of each input, or None for an absent one."""
        rows = [row for row in find_operator(self.operator).dtypes if row[0] == self.dtype]
        row = rows[0] if rows else (self.dtype,) * len(self.shapes)
        pairs = zip(self.shapes, row, strict=False)
        return tuple(None if shape is None else dtype for shape, dtype in pairs)

    def problem(self) -> Problem:
        """Check the case against its operator's declaration."""
        return find_operator(self.operator).resolve(self.shapes, self.dtypes(), self.attributes)

    def tensors(self, rng: np.random.Generator) -> list[Tensor | None]:
        """The inputs, on the CPU."""
        arrays = (self.make_inputs or input_maker(self.operator))(rng, self.shapes, self.attributes)
        return [
            None if array is None else torch.tensor(array).to(getattr(torch, str(dtype)))
            for array, dtype in zip(arrays, self.dtypes(), strict=True)
        ]


def built_in_cases(operator: str, rng: np.random.Generator) -> Iterator[Case]:
    """The built-in cases of the operator with this snake_case name."""
    return import_module(f"{__name__}.{operator}").cases(rng)


def input_maker(operator: str) -> MakeInputs:
    """The function that fills the operator's inputs with suitable random values."""
    return getattr(import_module(f"{__name__}.{operator}"), "make_inputs", _standard_normal)


def _standard_normal(
    rng: np.random.Generator, shapes: Shapes, attributes: Mapping[str, Any]
) -> list[np.ndarray | None]:
    return [None if shape is None else rng.standard_normal(shape, np.float32) for shape in shapes]

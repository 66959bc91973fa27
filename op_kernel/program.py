"""A DSL kernel with all its compile-time choices made, stated without importing the DSL."""

from __future__ import annotations

import importlib
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

DYNAMIC = -1


@dataclass(frozen=True)
class TensorType:
    """A contiguous tensor as a kernel's entry receives it; `dtype` is a name such as "float16".

    In a `Program`, a size of `DYNAMIC` is given at each launch.
    """

    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Program:
    """Everything that decides a DSL kernel's text.

    `module` names a module whose `build(parameters)` returns a `@cannbotdsl.host` entry. The entry
    takes one tensor per item of `tensors` and launches one kernel. `parameters` is a frozen
    dataclass or a tuple of plain values. Its `repr` is part of the cache key, beside the source
    files in the module's folder.
    """

    module: str
    parameters: Hashable
    tensors: tuple[TensorType, ...]

    def entry(self) -> Any:
        """Import the kernel's module, and with it the DSL, and build the host entry."""
        return importlib.import_module(self.module).build(self.parameters)

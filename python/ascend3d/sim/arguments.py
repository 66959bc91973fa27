"""What a simulated kernel can be given, besides tensors to read and numbers."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

_C_TYPES = {"float16": "half", "float32": "float", "float64": "double", "bool": "bool"}


@dataclass(frozen=True)
class Output:
    """A new tensor, of which the kernel must write every element. `name` appears in messages."""

    shape: Sequence[int]
    dtype: torch.dtype
    name: str | None = None


@dataclass(frozen=True)
class Input:
    """A tensor that the kernel only reads. A bare tensor is the same, without a `name`."""

    tensor: torch.Tensor
    name: str | None = None


@dataclass(frozen=True)
class InOut:
    """A copy of `tensor` that the kernel may read and write; the launch returns it."""

    tensor: torch.Tensor
    name: str | None = None


@dataclass(frozen=True)
class Workspace:
    """The user's part of the workspace: `size` bytes that start unwritten and are not returned."""

    size: int


Struct = bytes | bytearray | ctypes.Structure | np.void
Argument = torch.Tensor | Input | Output | InOut | Workspace | Struct | int | float | None


def c_type_name(dtype: str) -> str:
    """What Ascend C calls the dtype of this name."""
    return _C_TYPES.get(dtype, f"{dtype}_t")

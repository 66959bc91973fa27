"""Checks of the points and number lists that the data functions take."""

import reprlib
from typing import Any

import numpy as np
import torch

from ascend3d.arguments import INT32_MAX

_LARGEST = 1e38  # differences of two such values still fit float32


def as_numbers(name: str, values: Any, meaning: tuple[str, ...]) -> tuple[float, ...]:
    """`values` as one float for each word of `meaning`, all finite in float32."""
    if isinstance(values, np.ndarray | torch.Tensor):
        values = values.tolist()
    if not isinstance(values, list | tuple) or not all(map(_is_number, values)):
        error: type[Exception] = TypeError
    elif len(values) != len(meaning) or not all(abs(value) < _LARGEST for value in values):
        error = ValueError
    else:
        return tuple(map(float, values))
    raise error(
        f"{name} must be {len(meaning)} finite numbers [{', '.join(meaning)}], "
        f"got {reprlib.repr(values)}"
    )


def as_points(points: Any) -> np.ndarray:
    """`points` as a contiguous float32 (N, C) array on the host, copied only where needed."""
    if isinstance(points, torch.Tensor):
        if not points.is_floating_point():
            raise TypeError(f"points must hold floating-point numbers, got {points.dtype}")
        points = points.detach().to("cpu", torch.float32).numpy(force=True)
    elif not isinstance(points, np.ndarray):
        raise TypeError(f"points must be an array or a tensor, got {type(points).__name__}")
    elif points.dtype.kind != "f":
        raise TypeError(f"points must hold floating-point numbers, got {points.dtype}")
    if points.ndim != 2 or points.shape[1] < 3 or len(points) > INT32_MAX:
        raise ValueError(
            f"points must have shape (N, C) with x, y, z first and N < 2**31, got {points.shape}"
        )
    return np.require(points, np.float32, ["C", "A", "E"])


def _is_number(value: Any) -> bool:
    return type(value) in (float, int) or isinstance(value, np.floating | np.integer)

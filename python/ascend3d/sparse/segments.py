"""Reductions over groups of rows, on every device."""

import math

import torch
from torch import Tensor

from ascend3d.compiling import uncompiled
from ascend3d.cpu.group_extremes import first_extreme_rows

_cpu_extreme_rows = uncompiled(first_extreme_rows)


def per_row(vector: Tensor, like: Tensor) -> Tensor:
    """Shape one value per row so that it broadcasts against `like`."""
    return vector.reshape(-1, *[1] * (like.dim() - 1))


def take_rows(values: Tensor, rows: Tensor, missing: float = 0) -> Tensor:
    """`values[rows]`, with `missing` where a row is -1."""
    padded = torch.cat([values.new_full((1, *values.shape[1:]), missing), values])
    return padded.index_select(0, rows.to(values.device) + 1)


def sum_groups(
    values: Tensor, groups: Tensor, count: int, over: Tensor | int | None = None
) -> Tensor:
    """The sum of the rows in each of `count` groups, divided by `over` if that is given.

    Half types are summed in float32, and integers in int64.
    """
    is_exact = not (values.is_floating_point() or values.is_complex())
    wide = torch.int64 if is_exact else torch.promote_types(values.dtype, torch.float32)
    sums = values.new_zeros((count, *values.shape[1:]), dtype=wide)
    sums = sums.index_add(0, groups, values.to(wide))
    if over is not None:
        sums = sums / (per_row(over, sums) if isinstance(over, Tensor) else over)
    return sums if is_exact else sums.to(values.dtype)


def mean_groups(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The mean of the rows in each group, or 0 for an empty one."""
    return sum_groups(values, groups, count, torch.bincount(groups, minlength=count).clamp(min=1))


def extreme_groups(
    values: Tensor, groups: Tensor, count: int, reduce: str, empty: float = 0
) -> tuple[Tensor, Tensor]:
    """The "amax" or "amin" of each group, and the first row that holds it, or -1 for an empty one.

    That row alone takes the gradient. A NaN wins, as in `torch.max`.
    """
    if values.is_complex():
        raise TypeError(f"data must be real to have a maximum or minimum, got {values.dtype}")
    width = math.prod(values.shape[1:])
    find = _cpu_extreme_rows if values.is_cpu else portable_extreme_rows
    rows = find(values.reshape(len(values), width), groups, count, reduce == "amax")
    rows = rows.view(count, *values.shape[1:])
    padded = torch.cat([values, values.new_full((1, *values.shape[1:]), empty)])
    return padded.gather(0, rows), rows.masked_fill(rows == len(values), -1)


def portable_extreme_rows(values: Tensor, groups: Tensor, count: int, largest: bool) -> Tensor:
    """`first_extreme_rows` for any device."""
    shape, plain = (count, values.shape[1]), values.detach()
    index, reduce = groups[:, None].expand_as(values), "amax" if largest else "amin"
    best = plain.new_zeros(shape).scatter_reduce(0, index, plain, reduce, include_self=False)
    wins = (plain == best.index_select(0, groups)) | plain.isnan()
    numbers = torch.arange(len(values), device=values.device)[:, None]
    candidates = torch.where(wins, numbers, len(values))
    return index.new_full(shape, len(values)).scatter_reduce(0, index, candidates, "amin")

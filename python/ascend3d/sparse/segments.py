"""Reductions over groups of rows, on every device."""

import math

import torch
from torch import Tensor

from ascend3d.compiling import is_readable
from ascend3d.cpu.group_extremes import GroupExtremes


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
    wide = _sum_dtype(values)
    sums = values.new_zeros((count, *values.shape[1:]), dtype=wide)
    sums = sums.index_add(0, groups, values.to(wide))
    if over is not None:
        sums = sums / (per_row(over, sums) if isinstance(over, Tensor) else over)
    return sums if _is_exact(values) else sums.to(values.dtype)


def mean_groups(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The mean of the rows in each group, or 0 for an empty one."""
    return sum_groups(values, groups, count, torch.bincount(groups, minlength=count).clamp(min=1))


def sum_members(values: Tensor, lengths: list[int], mean: bool) -> Tensor:
    """`sum_groups` or `mean_groups` for consecutive groups, at one reduction each."""
    rows = torch.stack([part.sum(0, dtype=_sum_dtype(values)) for part in values.split(lengths)])
    if mean:
        rows = rows / per_row(rows.new_tensor([max(length, 1) for length in lengths]), rows)
    return rows if _is_exact(values) else rows.to(values.dtype)


def extreme_groups(
    values: Tensor,
    groups: Tensor,
    count: int,
    reduce: str,
    empty: float = 0,
    sources: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The "amax" or "amin" of each group, and the first row that holds it, or N for an empty one.

    That row alone takes the gradient. A NaN wins, as in `torch.max`. With `sources`, the rows in
    `groups` are `values[sources]`, and only the extremes are meant to be used.
    """
    if values.is_complex():
        raise TypeError(f"data must be real to have a maximum or minimum, got {values.dtype}")
    shape = count, *values.shape[1:]
    flat = values.reshape(len(values), math.prod(shape[1:]))
    if is_readable(values):
        sources = torch.arange(len(values), device="cpu") if sources is None else sources
        wide = flat.to(_sum_dtype(values))
        extremes, rows = GroupExtremes.apply(wide, sources, groups, count, reduce == "amax", empty)
        return extremes.view(shape).to(values.dtype), rows.view(shape)
    flat = flat if sources is None else flat.index_select(0, sources)
    rows = _first_extreme_rows(flat, groups.long(), count, reduce)
    padded = torch.cat([flat, flat.new_full((1, flat.shape[1]), empty)])
    return padded.gather(0, rows).view(shape), rows.view(shape)


def _is_exact(values: Tensor) -> bool:
    return not (values.is_floating_point() or values.is_complex())


def _sum_dtype(values: Tensor) -> torch.dtype:
    return torch.int64 if _is_exact(values) else torch.promote_types(values.dtype, torch.float32)


def _first_extreme_rows(values: Tensor, groups: Tensor, count: int, reduce: str) -> Tensor:
    shape, plain = (count, values.shape[1]), values.detach()
    index = groups[:, None].expand_as(values)
    best = plain.new_zeros(shape).scatter_reduce(0, index, plain, reduce, include_self=False)
    wins = (plain == best.index_select(0, groups)) | plain.isnan()
    numbers = torch.arange(len(values), device=values.device)[:, None]
    candidates = torch.where(wins, numbers, len(values))
    return index.new_full(shape, len(values)).scatter_reduce(0, index, candidates, "amin")

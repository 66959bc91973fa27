"""The largest or smallest value of each group of rows, and the row that holds it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ascend3d.cpu.parallel import kernel


class GroupExtremes(torch.autograd.Function):
    """For (N, C) float32, float64 or int64 values, the (count, C) extremes and their first rows.

    Row `sources[n]` belongs to `groups[n]`. An empty group has the value `empty` and the row N.
    """

    @staticmethod
    def forward(
        ctx: Any,
        values: Tensor,
        sources: Tensor,
        groups: Tensor,
        count: int,
        largest: bool,
        empty: float,
    ) -> tuple[Tensor, Tensor]:
        plain = np.ascontiguousarray(values.numpy(force=True))
        extremes = np.empty((count, plain.shape[1]), plain.dtype)
        rows, is_seen = np.empty(extremes.shape, np.int64), np.zeros(count, bool)
        links = (np.ascontiguousarray(each.numpy(), np.int64) for each in (sources, groups))
        _find_extremes(extremes, rows, is_seen, plain, *links, largest)
        unseen = np.flatnonzero(~is_seen)
        extremes[unseen], rows[unseen] = empty, len(plain)
        holders = torch.from_numpy(rows)
        ctx.save_for_backward(holders)
        ctx.set_materialize_grads(False)
        ctx.length = len(plain)
        return torch.from_numpy(extremes), holders

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
        if gradient is not None:
            (holders,) = ctx.saved_tensors
            padded = gradient.new_zeros(ctx.length + 1, gradient.shape[1])
            gradient = padded.scatter_add_(0, holders, gradient)[:-1]
        return gradient, None, None, None, None, None


@kernel(_nrt=False)
def _find_extremes(
    extremes: np.ndarray,
    rows: np.ndarray,
    is_seen: np.ndarray,
    values: np.ndarray,
    sources: np.ndarray,
    groups: np.ndarray,
    largest: bool,
) -> None:
    for link in range(len(sources)):
        row, group = sources[link], groups[link]
        given, best, holder = values[row], extremes[group], rows[group]
        if not is_seen[group]:
            is_seen[group] = True
            for column in range(len(given)):
                best[column], holder[column] = given[column], row
            continue
        for column in range(len(given)):
            new, old = given[column], best[column]
            # Bitwise operators leave the loop without branches, so that it vectorises.
            wins = (largest & (new > old)) | ((not largest) & (new < old))
            wins |= (new != new) & (old == old)
            best[column] = new if wins else old
            holder[column] = row if wins else holder[column]

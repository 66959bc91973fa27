"""Which row of each group holds its largest or smallest value."""

import numpy as np
import torch
from torch import Tensor

from ascend3d.cpu.parallel import kernel


def first_extreme_rows(values: Tensor, groups: Tensor, count: int, largest: bool) -> Tensor:
    """For (N, C) values, the int64 (count, C) first row of each extreme, or N in an empty group."""
    wide = torch.promote_types(values.dtype, torch.float32) if values.is_floating_point() else None
    plain = values.detach().to(wide or torch.int64).contiguous().numpy(force=True)
    rows = np.full((count, values.shape[1]), len(values), np.int64)
    _find_rows(rows, plain, groups.contiguous().numpy(), largest)
    return torch.from_numpy(rows)


@kernel
def _find_rows(rows: np.ndarray, values: np.ndarray, groups: np.ndarray, largest: bool) -> None:
    extremes = np.empty(rows.shape, values.dtype)
    for row in range(len(values)):
        given, best, holder = values[row], extremes[groups[row]], rows[groups[row]]
        for column in range(len(given)):
            new, old = given[column], best[column]
            # Bitwise operators leave the loop without branches, so that it vectorises.
            wins = (largest & (new > old)) | ((not largest) & (new < old))
            wins |= (holder[column] == len(values)) | ((new != new) & (old == old))
            best[column] = new if wins else old
            holder[column] = row if wins else holder[column]

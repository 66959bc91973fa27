"""Reading features at indices.

These are PyTorch operators, so autograd, every device and every graph take them. Only eager float32
reads of dense batches on the CPU have a loop of their own, in `cpu/columns.py`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ascend3d.arguments import (
    require_floating,
    require_index_dtype,
    require_layout,
    require_same_device,
)
from ascend3d.compiling import is_readable
from ascend3d.ops.index_range import checked_indices
from ascend3d.ops.point_arguments import require_same_batch


def gather_points(features: Tensor, indices: Tensor) -> Tensor:
    """Read each cloud's features at its indices. Gradients of repeated indices add up.

    Args:
        features: (B, C, N), of any dtype.
        indices: (B, M) int32 or int64, from 0 to N - 1. On the CPU any other is an error.

    Returns:
        (B, C, M).
    """
    require_layout("indices", indices, "B", "M")
    return _gather(features, indices)


def group_dense(features: Tensor, indices: Tensor) -> Tensor:
    """(B, C, N) at (B, M, S) to (B, C, M, S)."""
    require_layout("indices", indices, "B", "M", "S")
    return _gather(features, indices)


def group_around(
    xyz: Tensor, centers: Tensor, features: Tensor | None, indices: Tensor, unit: float | None
) -> Tensor:
    """(B, 3 + C, M, S): each point's offset from its centre, divided by `unit`, then features."""
    axes, origins = xyz.transpose(1, 2), centers.transpose(1, 2).unsqueeze(3)
    if (
        features is not None
        and is_readable(features)
        and features.dtype == xyz.dtype == centers.dtype
        and not (xyz.requires_grad or centers.requires_grad)
    ):
        # Joining before the gather saves copying its result; no gradient needs the offsets.
        grouped = group_dense(torch.cat([axes, features], dim=1), indices)
        offsets = grouped.detach()[:, :3].sub_(origins)
        if unit is not None:
            offsets.div_(unit)
        return grouped
    offsets = group_dense(axes, indices) - origins
    if unit is not None:
        offsets = offsets / unit
    return offsets if features is None else torch.cat([offsets, group_dense(features, indices)], 1)


def group_stacked(features: Tensor, indices: Tensor) -> Tensor:
    """(sum N, C) at rows (sum M, S) to (sum M, C, S). Row -1 reads as zeros."""
    return _read_rows(features, indices, "S").transpose(1, 2).contiguous()


def three_interpolate(features: Tensor, indices: Tensor, weight: Tensor) -> Tensor:
    """Take a weighted sum of three points' features. Gradients reach `features` and `weight`.

    Args:
        features: (B, C, M) floating-point features, or (sum M, C) for stacked clouds.
        indices: (B, N, 3) int32 or int64, from 0 to M - 1. On the CPU any other is an error. For
            stacked clouds (sum N, 3) rows of `features`, where -1 reads as zeros.
        weight: Floating-point weights, shaped as `indices`.

    Returns:
        (B, C, N), or (sum N, C) for stacked clouds, in the dtype of `features`.
    """
    require_floating("features", features)
    require_floating("weight", weight)
    require_same_device("weight", weight, "features", features)
    require_layout("indices", indices, *(("sum M",) if features.dim() == 2 else ("B", "N")), 3)
    if weight.shape != indices.shape:
        raise ValueError(
            f"weight must have the shape of indices, {tuple(indices.shape)}, "
            f"got {tuple(weight.shape)}"
        )
    if features.dim() == 2:
        return _weighted_sum(_read_rows(features, indices, 3).unbind(1), weight)
    return _gather(features, indices, weight)


def local_to_rows(indices: Tensor, sizes: Tensor, index_sizes: Tensor) -> Tensor:
    """Turn (sum M, S) local indices into rows. An empty ball, which starts with -1, is all -1."""
    require_index_dtype("indices", indices)
    own_size = sizes.repeat_interleave(index_sizes, output_size=indices.shape[0]).unsqueeze(1)
    start = (sizes.cumsum(0) - sizes).repeat_interleave(index_sizes, output_size=indices.shape[0])
    absent = (indices == -1) | (indices[:, :1] == -1)
    stray = ((indices < 0) | (indices >= own_size)) & ~absent
    if is_readable(indices) and stray.any():
        row, slot = stray.nonzero()[0].tolist()
        raise ValueError(
            f"indices must be -1 or less than the size of their cloud, {int(own_size[row])}, "
            f"got indices[{row}, {slot}] = {int(indices[row, slot])}"
        )
    # Unchecked here, a stray index becomes one that no tensor has, not a row of another cloud.
    return (indices + start.unsqueeze(1)).masked_fill(absent, -1).masked_fill(stray, -2)


def resample_evenly(indices: Tensor) -> tuple[Tensor, Tensor]:
    """Put each ball's distinct indices first, ascending, and fill it up from them at random.

    Returns the new (B, M, S) indices, and how many of each ball's are distinct.
    """
    ordered = indices.sort(dim=2).values
    repeats = ordered == torch.cat([ordered[:, :, :1] - 1, ordered[:, :, :-1]], dim=2)
    distinct = ordered.masked_fill(repeats, torch.iinfo(indices.dtype).max).sort(dim=2).values
    counts = (~repeats).sum(2, keepdim=True)
    slots = torch.arange(indices.shape[2], device=indices.device)
    drawn = torch.randint(2**31 - 1, indices.shape, device=indices.device) % counts
    return distinct.gather(2, torch.where(slots < counts, slots, drawn)), counts.squeeze(2)


def _gather(features: Tensor, indices: Tensor, weight: Tensor | None = None) -> Tensor:
    """(B, C, N) at (B, ...) to (B, C, ...), or with (B, M, 3) weights to their (B, C, M) sums."""
    require_layout("features", features, "B", "C", "N")
    require_same_batch("indices", indices, "features", features)
    require_index_dtype("indices", indices)
    if (
        _is_plain_float32(features)
        and type(indices) is Tensor
        and (weight is None or (_is_plain_float32(weight) and not weight.requires_grad))
        and indices.numel()
    ):
        from ascend3d.cpu.columns import gather_columns

        gathered = gather_columns(features, indices, weight)
        if gathered is not None:  # Otherwise the check below names the stray index.
            return gathered

    def read(columns: Tensor) -> Tensor:
        return features.gather(2, columns.unsqueeze(1).expand(-1, features.shape[1], -1))

    checked = checked_indices(indices, features, axis=2, lowest=0)
    if weight is None:
        return read(checked.flatten(1)).reshape(*features.shape[:2], *indices.shape[1:])
    corners = checked.transpose(1, 2).contiguous()
    return _weighted_sum([read(corners[:, i]) for i in range(3)], weight)


def _is_plain_float32(tensor: Tensor) -> bool:
    return is_readable(tensor) and tensor.dtype == torch.float32 and tensor.numel() > 0


def _weighted_sum(corners: Sequence[Tensor], weight: Tensor) -> Tensor:
    weights = weight.to(torch.promote_types(weight.dtype, torch.float32)).movedim(-1, 0)
    first, second, third = weights.contiguous().unsqueeze(2).unbind(0)
    return (corners[0] * first + corners[1] * second + corners[2] * third).to(corners[0].dtype)


def _read_rows(features: Tensor, indices: Tensor, slots: str | int) -> Tensor:
    require_layout("features", features, "sum N", "C")
    require_layout("indices", indices, "sum M", slots)
    require_same_device("indices", indices, "features", features)
    indices = checked_indices(indices, features, axis=0, lowest=-1)
    table = torch.cat([features.new_zeros((1, features.shape[1])), features])
    return table.index_select(0, indices.flatten() + 1).reshape(*indices.shape, features.shape[1])

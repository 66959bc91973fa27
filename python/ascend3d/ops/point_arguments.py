"""Argument checks that the point operators share."""

import torch
from torch import Tensor

from ascend3d.op_host.attributes import as_int
from ascend3d.op_host.shapes import INT32_MAX
from ascend3d.ops.registration import require_tensor


def require_layout(name: str, tensor: Tensor, *axes: str | int) -> None:
    """Require a tensor with one dimension per axis. A letter allows any size."""
    require_tensor(name, tensor)
    if tensor.dim() != len(axes) or any(
        isinstance(axis, int) and size != axis
        for size, axis in zip(tensor.shape, axes)  # noqa: B905
    ):
        layout = ", ".join([str(axis) for axis in axes])
        raise ValueError(f"{name} must be ({layout}), got {tuple(tensor.shape)}")


def require_floating(name: str, tensor: Tensor) -> None:
    require_tensor(name, tensor)
    if not tensor.is_floating_point():
        raise TypeError(f"{name} must have a floating-point dtype, got {tensor.dtype}")


def require_same_device(name: str, tensor: Tensor, other_name: str, other: Tensor) -> None:
    if tensor.device != other.device:
        raise ValueError(
            f"{name} must be on {other.device}, as {other_name} is, got {tensor.device}"
        )


def require_same_batch(name: str, tensor: Tensor, other_name: str, other: Tensor) -> None:
    """Require two dense batches to have one device and one batch size."""
    require_same_device(name, tensor, other_name, other)
    if tensor.shape[0] != other.shape[0]:
        raise ValueError(
            f"{name} must have the batch size of {other_name}, {other.shape[0]}, "
            f"got {tensor.shape[0]}"
        )


def as_coordinates(name: str, xyz: Tensor, *axes: str | int) -> Tensor:
    """Check coordinates, and return them as the searches take them: float32, with no gradient."""
    require_floating(name, xyz)
    require_layout(name, xyz, *axes)
    return xyz.detach().to(torch.float32)


def as_size(name: str, value: int, minimum: int) -> int:
    """`value` as an int from `minimum` to the largest int32."""
    value = as_int(name, value)
    if not minimum <= value <= INT32_MAX:
        raise ValueError(f"{name} must be from {minimum} to {INT32_MAX}, got {value}")
    return value


def require_features_of(name: str, xyz: Tensor, features: Tensor | None) -> None:
    """Require (B, N, 3) points and, if there are features, (B, C, N) of them."""
    require_floating(name, xyz)
    require_layout(name, xyz, "B", "N", 3)
    if features is None:
        return
    require_layout("features", features, "B", "C", "N")
    require_same_batch("features", features, name, xyz)
    if features.shape[2] != xyz.shape[1]:
        raise ValueError(
            f"features must be (B, C, N) with the {xyz.shape[1]} points of {name}, "
            f"got {tuple(features.shape)}"
        )

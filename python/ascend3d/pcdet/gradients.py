"""OpenPCDet's extensions have a function for each gradient; our operators have autograd."""

from collections.abc import Callable

import torch
from torch import Tensor


def add_gradient(linear: Callable[[Tensor], Tensor], upstream: Tensor, total: Tensor) -> None:
    """Adds to `total` the gradient of a function that is linear in a tensor of that shape."""
    with torch.enable_grad():
        features = torch.zeros_like(total, requires_grad=True)
        (gradient,) = torch.autograd.grad(linear(features), features, upstream)
    total.add_(gradient)

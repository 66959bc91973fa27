"""Large results on the host: refusing one that cannot fit, and allocating one quickly."""

import math
from collections.abc import Sequence

import numpy as np
import psutil
import torch

_ALWAYS_FITS = 1 << 28
_HUGE_PAGES_FROM = 1 << 25  # Below this, the allocator reuses memory that is already mapped.


def require_memory(size: int, what: str) -> None:
    """Raise a ValueError that names `what` if `size` bytes of host memory are not free."""
    if size > _ALWAYS_FITS and size > (free := psutil.virtual_memory().available):
        raise ValueError(
            f"{what} is too large for memory: it needs {size / 2**30:,.1f} GiB, "
            f"and {free / 2**30:,.1f} GiB are free"
        )


def host_zeros(shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """`torch.zeros` on NumPy's memory, whose huge pages fill several times faster."""
    size = math.prod(shape) * dtype.itemsize
    if size < _HUGE_PAGES_FROM:
        return torch.zeros(shape, dtype=dtype, device="cpu")
    return torch.from_numpy(np.zeros(size, np.uint8)).view(dtype).view(shape).detach()

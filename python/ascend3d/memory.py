"""Refusing a result that cannot fit, before the kernel's out-of-memory killer ends the process."""

import psutil

_ALWAYS_FITS = 1 << 28


def require_memory(size: int, what: str) -> None:
    """Raise a ValueError that names `what` if `size` bytes of host memory are not free."""
    if size > _ALWAYS_FITS and size > (free := psutil.virtual_memory().available):
        raise ValueError(
            f"{what} is too large for memory: it needs {size / 2**30:,.1f} GiB, "
            f"and {free / 2**30:,.1f} GiB are free"
        )

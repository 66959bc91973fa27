"""Tuned CPU implementations. Importing any of the compiled ones loads Numba."""

import os

# Kept here because this module is loaded with the package, long before Numba is.
_LOADED_IN = os.getpid()


def is_forked() -> bool:
    """Whether this process is a fork, in which the parent's OpenMP threads no longer exist."""
    return os.getpid() != _LOADED_IN

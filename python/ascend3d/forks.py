"""Making a fork safe, whatever the parent's other threads are doing with this package.

Only the forking thread lives on in the child. A lock or pipe that another thread held would stay
held there for ever, so a fork waits until there is none.
"""

import contextlib
import ctypes
import os
import sys
import threading
from importlib import import_module

import torch

#: No fork happens while this is held.
fork_lock = threading.RLock()

_LOADED_IN = os.getpid()
_OMP_PAUSE_SOFT = 1
# OpenMP 5, so GCC 9's runtime and later.
_pause_openmp = getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None)
_held = threading.local()


def is_forked() -> bool:
    """Whether this process is a fork of the one that loaded the package."""
    return os.getpid() != _LOADED_IN


def _settle() -> None:
    _held.locks = locks = contextlib.ExitStack()
    # A first call imports its compiled code. Importing it again waits until that is over.
    for name in list(sys.modules):
        if name.startswith("ascend3d."):
            with contextlib.suppress(ImportError):
                import_module(name)
    if "ascend3d.cpu.jit" in sys.modules:
        locks.enter_context(import_module("ascend3d.cpu.jit").global_compiler_lock)
    locks.enter_context(fork_lock)
    # The child would wait for this thread's OpenMP pool. Once ended, it starts anew on demand.
    if _pause_openmp is not None:
        _pause_openmp(_OMP_PAUSE_SOFT)


def _release() -> None:
    _held.locks.close()


os.register_at_fork(before=_settle, after_in_parent=_release, after_in_child=_release)

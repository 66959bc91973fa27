"""Compiling CPU kernels with Numba, and running them on PyTorch's threads.

Numba's own `parallel=True` kills forked `DataLoader` workers under OpenMP and aborts on concurrent
callers under its work queue, and a Python thread pool fights PyTorch's spinning threads. So kernels
are serial functions of a range, and PyTorch's pool runs the ranges.
"""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ascend3d.cpu.jit import numba
from ascend3d.cpu.kernel_cache import KernelCache
from ascend3d.forks import is_forked
from ascend3d.interrupts import uninterrupted

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.py_object)

# In PyTorch's stable C interface from 2.10. Before that, kernels run on one thread.
_torch_parallel_for = getattr(ctypes.CDLL(torch._C.__file__), "torch_parallel_for", None)
if _torch_parallel_for is not None:
    _torch_parallel_for.argtypes = [*[ctypes.c_int64] * 3, _Callback, ctypes.py_object]


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile `function` on first use, without the GIL, cached on disk.

    Use it bare or with Numba's options, as in `@kernel(inline="always")`. Division follows NumPy
    and never raises. Nothing is fused or reordered unless `fastmath` is given.
    """
    if function is None:
        return partial(kernel, **options)
    dispatcher = numba.njit(**{"nogil": True, "error_model": "numpy", **options})(function)
    dispatcher._cache = KernelCache(function)
    # Compiling imports more of Numba, and runs callbacks that would swallow a KeyboardInterrupt.
    dispatcher.compile = uninterrupted()(dispatcher.compile)
    return dispatcher


def thread_count() -> int:
    """How many threads `parallel_for` uses at most."""
    return 1 if _torch_parallel_for is None or is_forked() else torch.get_num_threads()


def parallel_for(body: Callable[..., Any], count: int, *arguments: Any, grain: int = 1) -> None:
    """Call `body(lo, hi, *arguments)` on disjoint ranges that together cover `range(count)`.

    A job of at most `grain` items is not worth waking a thread for, and runs on the caller's.
    """
    if count <= grain or thread_count() == 1:
        body(0, count, *arguments)
        return
    done: list[int] = []
    failures: list[BaseException] = []
    assert _torch_parallel_for is not None
    job = body, arguments, done, failures
    status = _torch_parallel_for(0, count, max(grain, 1), _run_range, job)
    if failures:
        raise failures[0]
    if status:
        raise RuntimeError("PyTorch's thread pool failed to run a kernel")
    if sum(done) != count:  # Ctrl-C struck a callback before its `try`, and ctypes dropped it.
        raise KeyboardInterrupt


@_Callback
def _run_range(lo: int, hi: int, job: tuple[Any, ...]) -> None:
    body, arguments, done, failures = job
    try:
        body(lo, hi, *arguments)
        done.append(hi - lo)
    except BaseException as failure:  # ctypes would print it and carry on.
        failures.append(failure)

"""`simulate`, and the question that every operator call asks: is this thread simulating?"""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ascend3d.chips import Chip, find_chip

if TYPE_CHECKING:
    from ascend3d.sim.report import Run


class _State(threading.local):
    run: Run | None = None


_state = _State()
# A worker forked inside the block would otherwise simulate for ever, into a run that nobody reads.
os.register_at_fork(after_in_child=lambda: setattr(_state, "run", None))


def active_run() -> Run | None:
    """Return the run of the innermost `simulate` block of this thread, or None outside one."""
    return _state.run


@contextlib.contextmanager
def simulate(soc: str | Chip = "ascend950") -> Iterator[Run]:
    """Run operators on CPU tensors through their Ascend kernels, on a simulated chip.

    Every launch is checked, and a fault raises `ascend3d.sim.KernelError`. An operator whose
    kernel does not cover this chip or dtype raises an error; it never falls back to the CPU code.
    The block covers the calling thread of the calling process, and blocks may nest.

    Args:
        soc: ``ascend950``, ``ascend910b`` (A2), ``ascend910_93`` (A3), ``ascend310p`` or
            ``ascend910``; or a part's name, such as ``Ascend910B4``, for that part's cores and
            clock.

    Yields:
        The `Run`, which collects one record per kernel launch and the estimated times.
    """
    from ascend3d.sim.report import Run

    run = Run(find_chip(soc))
    outer, _state.run = _state.run, run
    try:
        yield run
    finally:
        _state.run = outer

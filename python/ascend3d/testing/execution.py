"""One name for where operators run: `cpu`, `npu`, or a chip to simulate."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

import torch

from ascend3d.chips import SOCS, find_chip
from ascend3d.sim.context import simulate

if TYPE_CHECKING:
    from ascend3d.sim.report import Run


@dataclass(frozen=True)
class Execution:
    """`Execution("cpu")`, `Execution("npu")`, `Execution("npu:1")` or `Execution("ascend950")`.

    Move tensors to its `device`, and call operators inside `with execution.active() as run`.
    """

    name: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name.strip().lower())
        if self.is_simulated:
            if not self.name.startswith("ascend"):
                raise ValueError(
                    f"device must be cpu, npu or a chip to simulate ({', '.join(SOCS)}), "
                    f"got {self.name!r}"
                )
            find_chip(self.name)
        elif self.name != "cpu":
            _require_npu(self.name)

    @property
    def is_simulated(self) -> bool:
        """Whether kernels run on the simulator."""
        return self.name != "cpu" and self.name.partition(":")[0] != "npu"

    @property
    def device(self) -> torch.device:
        """Where the tensors belong."""
        return torch.device("cpu" if self.is_simulated else self.name)

    def active(self) -> AbstractContextManager[Run | None]:
        """A context that yields the simulator's `Run`, or None on a real device.

        On an NPU it turns off HF32, in which float32 convolutions would miss their tolerance.
        """
        if self.is_simulated:
            return simulate(self.name)
        return nullcontext() if self.name == "cpu" else _without_hf32()


@contextmanager
def _without_hf32() -> Iterator[None]:
    settings = import_module("torch_npu").npu.conv
    before, settings.allow_hf32 = settings.allow_hf32, False
    try:
        yield
    finally:
        settings.allow_hf32 = before


def _require_npu(name: str) -> None:
    try:
        npu = import_module("torch_npu").npu
    except ImportError as error:
        raise ValueError(f"device {name} needs torch_npu and CANN: {error}") from error
    index = name.partition(":")[2] or "0"
    if not index.isdigit() or int(index) >= npu.device_count():
        raise ValueError(f"there is no device {name}: torch_npu finds {npu.device_count()} NPUs")

"""What the simulator raises when it refuses a kernel."""

from __future__ import annotations

from typing import Any

from ascend3d.toolchain import CompileError


class KernelError(RuntimeError):
    """The checker failed a launch.

    Attributes:
        rule: ``bounds``, ``alignment``, ``capacity``, ``uninitialised``, ``unwritten output``,
            ``synchronisation``, ``race``, ``unsupported`` (by the chip), ``unimplemented`` (by the
            simulator), ``crash`` or ``hang``.
        file, line: where in the kernel's source; the Python source for a DSL kernel.
    """

    def __init__(self, message: str, rule: str, file: str, line: int) -> None:
        super().__init__(message)
        self.rule, self.file, self.line = rule, file, line

    def __reduce__(self) -> tuple[Any, ...]:
        # So that it can leave a DataLoader worker or a process pool.
        return type(self), (str(self), self.rule, self.file, self.line)


class UnimplementedApiError(CompileError):
    """The kernel uses a name or a header that the simulator does not have."""

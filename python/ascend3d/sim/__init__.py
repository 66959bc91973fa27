"""The simulator: it compiles a kernel's own source, runs it, checks it and estimates its time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ascend3d.sim.context import simulate

if TYPE_CHECKING:
    from ascend3d.sim.arguments import InOut, Input, Output, Workspace
    from ascend3d.sim.dsl import run_dsl_kernel
    from ascend3d.sim.errors import KernelError, UnimplementedApiError
    from ascend3d.sim.report import Launch, Run
    from ascend3d.sim.user_kernels import run_kernel
    from ascend3d.toolchain import CompileError

__all__ = [
    "CompileError",
    "InOut",
    "Input",
    "KernelError",
    "Launch",
    "Output",
    "Run",
    "UnimplementedApiError",
    "Workspace",
    "run_dsl_kernel",
    "run_kernel",
    "simulate",
]

# Every operator call imports this package, to ask whether it is simulated. The rest loads on use.
_MODULES = {
    **dict.fromkeys(["InOut", "Input", "Output", "Workspace"], "ascend3d.sim.arguments"),
    **dict.fromkeys(["KernelError", "UnimplementedApiError"], "ascend3d.sim.errors"),
    **dict.fromkeys(["Launch", "Run"], "ascend3d.sim.report"),
    "CompileError": "ascend3d.toolchain",
    "run_dsl_kernel": "ascend3d.sim.dsl",
    "run_kernel": "ascend3d.sim.user_kernels",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)

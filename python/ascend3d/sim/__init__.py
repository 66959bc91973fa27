"""The simulator: it compiles a kernel's own source, runs it, checks it and estimates its time."""

from ascend3d.sim.context import simulate

__all__ = ["simulate"]

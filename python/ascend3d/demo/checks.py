"""One operator call on the simulator and the CPU, as rows of the demo's table."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ascend3d.op_host.declaration import NoKernelError
from ascend3d.sim.context import simulate
from ascend3d.testing.comparison import Comparison, compare, golden_result
from ascend3d.toolchain import ToolchainError


@dataclass(frozen=True)
class Check:
    """A row of the table, and what to say under it."""

    row: tuple[str, str, str, str, str]
    failed: bool = False
    note: str = ""


def check_operator(
    soc: str, operator: Callable[..., Tensor], *arguments: Any, **keywords: Any
) -> tuple[Tensor, list[Check]]:
    """Return the kernel's result, or the CPU's where no kernel ran, and a check of each."""
    name = operator.__name__
    print(f"Running {name} ...", flush=True)
    expected = golden_result(name, *arguments, **keywords)
    shape = " -> ".join("x".join(map(str, each.shape)) for each in (arguments[0], expected))

    def judged(execution: str, comparison: Comparison, duration: str) -> Check:
        verdict = "equal" if comparison.worst == "equal" else "within tolerance"
        row = name, shape, execution, verdict if comparison.passed else "MISMATCH", duration
        note = "" if comparison.passed else f"{name} on {execution}: {comparison}"
        return Check(row, not comparison.passed, note)

    operator(*arguments, **keywords)  # The first call compiles.
    start = time.perf_counter()
    result = operator(*arguments, **keywords)
    duration = f"{(time.perf_counter() - start) * 1e3:,.2f} ms"
    on_cpu = judged("CPU", compare(result, expected), duration)

    execution = f"simulated {soc}"
    try:
        with simulate(soc) as run:
            result = operator(*arguments, **keywords)
    except (NoKernelError, ToolchainError) as reason:
        verdict = "no kernel" if isinstance(reason, NoKernelError) else "not run"
        return result, [Check((name, shape, execution, verdict, ""), note=str(reason)), on_cpu]
    kind = "estimate" if all(each.calibrated for each in run.launches) else "uncalibrated estimate"
    duration = f"{run.microseconds / 1e3:,.3f} ms ({kind})"
    return result, [judged(execution, compare(result, expected), duration), on_cpu]

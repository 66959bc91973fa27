"""Running accuracy cases on one execution, and reporting them as JUnit XML."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

import torch
from torch import Tensor

from ascend3d.files import atomic_write
from ascend3d.op_host.declaration import NoKernelError
from ascend3d.testing.cases import Case
from ascend3d.testing.comparison import compare_outputs, golden_result
from ascend3d.testing.execution import Execution
from ascend3d.toolchain import ToolchainError


@dataclass(frozen=True)
class Outcome:
    """How one case went. `detail` is its worst error, or why it did not run."""

    case: Case
    status: Literal["passed", "FAILED", "no kernel"]
    detail: str
    seconds: float

    @property
    def title(self) -> str:
        """The case in one line."""
        shapes = ", ".join("x".join(map(str, shape)) for shape in self.case.shapes if shape)
        return f"{self.case.name} ({self.case.dtype}; {shapes})"


def run_case(case: Case, tensors: Sequence[Tensor | None], execution: Execution) -> Outcome:
    """Run a case on `tensors`, and judge it by the golden model."""
    operator = getattr(torch.ops.ascend3d, case.operator)
    declared = {each.name: each for each in case.problem().operator.attributes}
    attributes = {name: declared[name].typed(value) for name, value in case.attributes.items()}
    start = time.perf_counter()
    try:
        with execution.active():
            moved = (None if each is None else each.to(execution.device) for each in tensors)
            result = operator(*moved, **attributes)
            result = result.cpu() if isinstance(result, Tensor) else tuple(map(Tensor.cpu, result))
    except NoKernelError as reason:
        return Outcome(case, "no kernel", str(reason), 0.0)
    except ToolchainError:  # No case can run, and none is to blame.
        raise
    except (RuntimeError, ValueError) as error:
        return Outcome(case, "FAILED", str(error), time.perf_counter() - start)
    comparison = compare_outputs(result, golden_result(case.operator, *tensors, **attributes))
    seconds = time.perf_counter() - start
    return Outcome(case, "passed" if comparison.passed else "FAILED", str(comparison), seconds)


def write_junit(outcomes: Sequence[Outcome], execution: Execution, path: Path) -> None:
    """Write the outcomes for a CI server. A case without a kernel counts as skipped."""
    statuses = [outcome.status for outcome in outcomes]
    suite = ElementTree.Element(
        "testsuite",
        name=f"ascend3d on {execution.name}",
        tests=str(len(outcomes)),
        failures=str(statuses.count("FAILED")),
        skipped=str(statuses.count("no kernel")),
    )
    tags = {"FAILED": "failure", "no kernel": "skipped"}
    for outcome in outcomes:
        test = ElementTree.SubElement(
            suite,
            "testcase",
            classname=outcome.case.operator,
            name=_as_xml_text(outcome.title),
            time=f"{outcome.seconds:.3f}",
        )
        if outcome.status in tags:
            ElementTree.SubElement(test, tags[outcome.status], message=_as_xml_text(outcome.detail))
    with atomic_write(path) as draft:
        ElementTree.ElementTree(suite).write(draft, encoding="utf-8", xml_declaration=True)


def _as_xml_text(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "?", text)

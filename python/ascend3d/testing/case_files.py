"""Reading users' accuracy cases from YAML, and writing a failed one so that it can be rerun."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from torch import Tensor

from ascend3d.arguments import as_int, one_of
from ascend3d.data.readers.arrays import checked_npy_header
from ascend3d.files import atomic_write
from ascend3d.memory import require_memory
from ascend3d.op_host import find_operator
from ascend3d.testing.cases import Case
from ascend3d.testing.comparison import to_numpy
from ascend3d.yaml_files import load_yaml

_KEYS = ("operator", "name", "dtype", "shapes", "files", "attributes")
# The golden model works in float64, on several copies.
_BYTES_PER_ELEMENT = 32


def read_cases(path: Path) -> list[Case]:
    """Read and check the list under a file's `cases` key."""
    document = load_yaml(path)
    if not isinstance(document, dict) or not isinstance(document.get("cases"), list):
        raise ValueError(f"{path} must hold a list under the key 'cases'")
    cases = []
    for number, entry in enumerate(document["cases"], 1):
        try:
            cases.append(_read_case(entry, f"case {number}", path.parent))
        except (ValueError, TypeError, OSError) as error:
            raise ValueError(f"{path}, case {number}: {error}") from error
    return cases


def _read_case(entry: Any, default_name: str, folder: Path) -> Case:
    if not isinstance(entry, dict):
        raise ValueError(f"a case must be a mapping, got {entry!r}")
    for key in entry:
        if key not in _KEYS:
            raise ValueError(f"a key must be {one_of(_KEYS)}, got {key!r}")
    entry = {key: value for key, value in entry.items() if value is not None}
    operator = find_operator(entry.get("operator", ""))
    if ("shapes" in entry) == ("files" in entry):
        raise ValueError("give either 'shapes' or 'files', with one entry per input")
    inputs, attributes = entry.get("shapes", entry.get("files")), entry.get("attributes") or {}
    if not isinstance(inputs, list) or not isinstance(attributes, dict):
        raise ValueError("'shapes' and 'files' must be lists, and 'attributes' a mapping")

    dtype, make_inputs = operator.kernel.dtypes[0], None
    if "files" in entry:
        arrays = [None if name is None else _read_array(folder / str(name)) for name in inputs]
        shapes = [None if array is None else array.shape for array in arrays]
        if arrays and arrays[0] is not None:
            dtype = arrays[0].dtype.name

        def make_inputs(*_: Any) -> Sequence[np.ndarray | None]:
            return arrays
    else:
        shapes = [None if shape is None else _read_shape(shape) for shape in inputs]
    shapes += [None] * (len(operator.inputs) - len(shapes))
    name, dtype = str(entry.get("name", default_name)), str(entry.get("dtype", dtype)).lower()
    case = Case(operator.name, name, shapes, dtype, attributes, make_inputs)
    problem = case.problem()
    elements = sum(math.prod(shape or ()) for shape in (*problem.shapes, *problem.output_shapes))
    require_memory(elements * _BYTES_PER_ELEMENT, "the case")
    return case


def _read_shape(shape: Any) -> tuple[int, ...]:
    if not isinstance(shape, list) or any(as_int("a size", size) < 0 for size in shape):
        raise ValueError(f"a shape must be a list of sizes, got {shape!r}")
    return tuple(shape)


def _read_array(path: Path) -> np.ndarray:
    try:
        checked_npy_header(path)
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(f"{path} is not a whole .npy file of numbers: {error}") from error
    if array.dtype.kind not in "fiu":
        raise ValueError(f"{path} must hold real numbers, got {array.dtype}")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def write_case(case: Case, tensors: Sequence[Tensor | None], folder: Path) -> Path:
    """Save a case with these very inputs in `folder`, and return its YAML file."""
    ports = find_operator(case.operator).inputs
    files = [None if t is None else f"{p.name}.npy" for p, t in zip(ports, tensors, strict=False)]
    for name, tensor in zip(files, tensors, strict=True):
        if name is not None:
            with atomic_write(folder / name) as draft:
                np.save(draft, to_numpy(tensor))
    entry = {"operator": case.operator, "name": case.name, "dtype": case.dtype, "files": files}
    document = {"cases": [entry | {"attributes": dict(case.attributes)}]}
    with atomic_write(folder / "case.yaml") as draft:
        draft.write_text(yaml.safe_dump(document, sort_keys=False), encoding="utf-8")
    return folder / "case.yaml"

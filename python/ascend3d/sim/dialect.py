"""Turns preprocessed Ascend C into plain C++, and reads from it what the vendor's compiler would.

Every rewrite keeps the line breaks, so that messages and debug information name the user's lines.
"""

from __future__ import annotations

import itertools
import re
from typing import NamedTuple

# The cube and vector cores in one block of each kind of kernel.
CORES = {"vector": (0, 1), "cube": (1, 0), "mix": (1, 2), "mix_1_1": (1, 1)}

_TASK_TYPES = {
    "KERNEL_TYPE_AIC_ONLY": "cube",
    "KERNEL_TYPE_MIX_AIC_1_0": "cube",
    "KERNEL_TYPE_MIX_AIC_1_1": "mix_1_1",
    "KERNEL_TYPE_MIX_AIC_1_2": "mix",
}
_QUALIFIERS = re.compile(
    r"__(?:global|aicore|host|host_aicore|gm|ubuf|cbuf|ca|cb|cc|fbuf|biasbuf|vector|cube"
    r"|BLOCK_LOCAL|simd_vf|simd_callee|simt_vf|simt_callee)__\b|__(?:mix|schedmode)__\s*\([^)]*\)"
)
_LAUNCH = re.compile(r"<<<[^;{}]*?>>>(?=\s*\()")
_UB_ARRAY = re.compile(r"__ubuf__\s+([\w:]+)\s+(\w+)\s*((?:\[[^\];]+\])+)\s*;")
_MAIN = re.compile(r"\b(?:int|int32_t)[ \t]+main(?=\s*\()")
_LINE_MARKER = re.compile(r"^# .*$", re.MULTILINE)


class Entry(NamedTuple):
    """Where a kernel is defined, and the key of `CORES` that its qualifier or macro asks for.

    The cores of an `isolated` kernel, one declared vector-only or cube-only, cannot pass flags.
    """

    core: str
    file: str
    line: int
    isolated: bool = False


def to_standard_cpp(text: str) -> str:
    """Drop the qualifiers, the launch brackets and `main`, and move ``__ubuf__`` arrays into UB."""
    numbers = itertools.count()

    def place_array(match: re.Match[str]) -> str:
        element, name, extents = match.groups()
        array = f"{element} {extents}"
        storage = f"::sim::allocate_array(sizeof({array}), {next(numbers)})"
        declaration = f"auto& {name} = *static_cast<std::add_pointer_t<{array}>>({storage});"
        return declaration.replace("\n", " ") + _line_breaks(match)

    text = _UB_ARRAY.sub(place_array, text)
    text = _MAIN.sub("template <int = 0> auto host_main", text)  # never instantiated
    text = _LAUNCH.sub(_line_breaks, text)
    return _QUALIFIERS.sub(lambda match: " " * len(match[0]), text)


def describe_entry(text: str, entry: str, tiling_key: int) -> Entry:
    """Find the definition of `entry` in preprocessed text."""
    name = re.escape(entry.partition("<")[0].rpartition("::")[2].strip())
    found = re.search(rf"{name}(?<!\w{name})\s*\([^;{{}}]*\{{", text)
    if found is None:
        return Entry("vector", "<kernel>", 0)
    before = text[: found.start()]
    marker = before.rindex("\n# ") + 1
    line, _, quoted = before[marker + 2 : before.index("\n", marker)].partition(" ")
    file = re.sub(r"\\(.)", r"\1", quoted[1 : quoted.rindex('"')])
    head = before[max(map(before.rfind, ";{}")) + 1 :]
    body = _LINE_MARKER.sub("", text[found.end() :].partition("__global__")[0])
    core, isolated = _core_kind(_LINE_MARKER.sub("", head), body, tiling_key)
    return Entry(core, file, int(line) + before.count("\n", marker) - 1, isolated)


def _core_kind(head: str, body: str, tiling_key: int) -> tuple[str, bool]:
    if mix := re.search(r"__mix__\s*\(\s*(\d)\s*,\s*(\d)\s*\)", head):
        cores = (int(mix[1]), int(mix[2]))
        return next((kind for kind, each in CORES.items() if each == cores), "mix"), False
    if "__cube__" in head:
        return "cube", True
    for key in (f"{tiling_key}[uUlL]*", "default"):
        if task := re.search(rf'"sim task[\s"]+{key}[\s"]+(\w+)"', body):
            return _TASK_TYPES.get(task[1], "vector"), task[1].endswith("_ONLY")
    return "vector", "__vector__" in head


def _line_breaks(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")

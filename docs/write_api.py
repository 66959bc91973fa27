"""Write docs/api.md from the public modules' `__all__` and docstrings."""

import inspect
from importlib import import_module
from pathlib import Path
from typing import Any

MODULES = (
    "",
    ".nn",
    ".pointnet2",
    ".boxes",
    ".sparse",
    ".sparse.nn",
    ".spconv",
    ".pcdet",
    ".sim",
    ".testing",
)
INTRODUCTION = """# API reference

Each public name, its parameters and what it is for. `help()` on any of them gives the full
contract: shapes, dtypes, order, ties and errors. `ascend3d.golden` has NumPy models under
the names of the functions that they judge.
"""


def _parameters(member: Any) -> str:
    if inspect.isclass(member):
        member = member.__init__
    if not (
        inspect.isfunction(member) or inspect.ismethod(member)
    ) or not member.__module__.startswith("ascend3d"):
        return ""
    signature = inspect.signature(member)
    bare = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(bare))


def _row(name: str, member: Any) -> str:
    summary = " ".join(inspect.cleandoc(member.__doc__ or "").split("\n\n")[0].split())
    return f"| `{name}{_parameters(member)}` | {summary.replace('|', '&#124;')} |"


def _methods(cls: type) -> list[tuple[str, Any]]:
    """The documented methods and properties that the class itself defines."""
    members = ((name, getattr(cls, name)) for name in vars(cls) if not name.startswith("_"))
    return [
        (name, member)
        for name, member in members
        if (inspect.isroutine(member) or isinstance(member, property)) and member.__doc__
    ]


def api_reference() -> str:
    """The text of the page."""
    lines, listed = [INTRODUCTION], []
    for suffix in MODULES:
        module = import_module(f"ascend3d{suffix}")
        lines += [f"## `{module.__name__}`\n", "| Name | Purpose |", "| --- | --- |"]
        for name in module.__all__:
            member = getattr(module, name)
            if callable(member):
                lines.append(_row(name, member))
            if inspect.isclass(member) and member not in listed:
                listed.append(member)
                lines += [_row(f"{name}.{method}", each) for method, each in _methods(member)]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(api_reference(), encoding="utf-8")

"""The generated C++ shape and dtype inference, compiled and callable."""

import ast
import ctypes
from functools import cache
from pathlib import Path

from ascend3d import toolchain
from ascend3d.chips import SOCS
from ascend3d.framework.ge_types import to_ge_value
from ascend3d.framework.project import source_digest, write_project
from ascend3d.op_host import operators

DRIVER = Path(__file__).with_name("inference_driver.cpp")
WARNINGS = ["-Wall", "-Wextra", "-Werror"]


@cache
def _library():
    names = [operator.name for operator in operators()]
    listing = "".join(f'#include "project/op_host/{n}/{n}_declaration.h"\n' for n in names)
    listing += f"#define DECLARATIONS {', '.join(f'&ascend3d::{n}::Declare()' for n in names)}\n"

    def build(folder):
        write_project(folder / "project", SOCS)
        (folder / "operators.h").write_text(listing)
        arguments = [DRIVER, "-I.", "-shared", "-fPIC", "-o", "inference.so", *WARNINGS]
        toolchain.run_compiler(arguments, what="the generated inference", cwd=folder)

    folder = toolchain.cached_build("tests", [DRIVER, source_digest()], build)
    library = ctypes.CDLL(str(folder / "inference.so"))
    library.Ask.restype = ctypes.c_char_p
    return library


def _ask(operator, words):
    request = " ".join(map(str, words)).encode()
    answer = _library().Ask(operators().index(operator), request).decode()
    if answer.startswith("!"):
        raise ValueError(answer[1:])
    return list(ast.literal_eval(f"[{answer}]"))


def infer_shapes(operator, shapes, attributes):
    """As `infer_shape`, with a shape or None for every input. Raises the C++ error's text."""
    words = ["shapes"]
    for shape in shapes:
        words += [-1] if shape is None else [len(shape), *shape]
    for attribute in operator.attributes:
        value = to_ge_value(attribute, attributes.get(attribute.name, attribute.default))
        words += [len(value), *value] if attribute.kind == "ints" else [value]
    return _ask(operator, words)


def infer_dtypes(operator, dtypes):
    """The outputs' dtype names, from a name or None for every input."""
    return _ask(operator, ["dtypes", *dtypes])

"""Living with `torch.compile`, which can trace arithmetic on features but not host code."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def uncompiled(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Keep `torch.compile` out of host code: it would trace into Numba's compiler, and fail."""

    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        if torch.compiler.is_compiling():
            from ascend3d.untraced import call_untraced

            return call_untraced(function, arguments, keywords)
        return function(*arguments, **keywords)

    # Dynamo counts recompilations per code object, and would warn if all wrappers shared one.
    call.__code__ = call.__code__.replace(co_name=function.__name__)
    return functools.wraps(function)(call)

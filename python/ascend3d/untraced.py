"""A call that `torch.compile` does not look into. Importing this loads Dynamo, which is slow."""

from collections.abc import Callable
from typing import Any

import torch


@torch.compiler.disable
def call_untraced(function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    return function(*arguments, **keywords)

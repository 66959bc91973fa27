"""OpenPCDet's checkpoints, read without running code from them."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

# OpenPCDet's scheduler leaves NumPy floats in the optimiser's state, which `torch.load` refuses
# unless told that they are data. NumPy 1 and 2 pickle them under different names.
_make_scalar = np.float64().__reduce__()[0]
NUMPY_FLOATS: list[Any] = [
    (_make_scalar, "numpy.core.multiarray.scalar"),
    (_make_scalar, "numpy._core.multiarray.scalar"),
    np.dtype,
    np.dtypes.Float32DType,
    np.dtypes.Float64DType,
]


def load_checkpoint(path: str | os.PathLike[str]) -> dict[str, torch.Tensor]:
    """Reads the weights of an OpenPCDet checkpoint, or a bare `state_dict`, onto the CPU.

    Only tensors and plain data are unpickled, so the file cannot run code.

    Returns:
        The tensors under OpenPCDet's parameter names.

    Raises:
        OSError: The file cannot be opened.
        ValueError: It is damaged, holds no weights, or holds objects that would run code.
    """
    allowed = torch.serialization.get_safe_globals()  # Leaving the context forgets its entries.
    extra = [entry for entry in NUMPY_FLOATS if entry not in allowed]
    with open(path, "rb") as file, torch.serialization.safe_globals(extra):
        try:
            content = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # A damaged pickle can raise almost anything.
            raise ValueError(
                f"{path} is not a checkpoint of tensors and plain data: it is damaged, or "
                "loading it would run code"
            ) from error
    state = content.get("model_state", content) if isinstance(content, Mapping) else None
    if not isinstance(state, Mapping) or not all(map(torch.is_tensor, state.values())):
        raise ValueError(f"{path} holds neither a model_state nor a state_dict of tensors")
    return dict(state)

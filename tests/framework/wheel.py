"""The real torch-npu wheel, kept in a side folder because it breaks `import torch` without CANN."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest


def side_folder():
    return Path(os.environ.get("ASCEND3D_TORCH_NPU") or Path(sys.prefix, "torch-npu")).resolve()


def torch_npu_folder():
    """The wheel's package. Skips the test where it is missing."""
    if not (side_folder() / "torch_npu").is_dir():
        pytest.skip(f"no torch-npu wheel in {side_folder()}; run ./build.sh test")
    return side_folder() / "torch_npu"


def own_process(initializer, *arguments):
    """Return `call(function, *args, **kwargs)`, for one process that `initializer` sets up.

    torch_npu and TorchAir patch PyTorch and take over signals, so the tests' process loads neither.
    """
    torch_npu_folder()
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer, arguments)
    return lambda function, *args, **kwargs: pool.submit(function, *args, **kwargs).result()

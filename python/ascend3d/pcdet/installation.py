"""Puts our operators under the module names that OpenPCDet imports."""

import importlib.util
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
import torch

from ascend3d.pcdet.checkpoints import NUMPY_FLOATS

_OPENPCDET_VERSION = "0.6.0"
_SPCONV_VERSION = "2.3.8"

# The functions of OpenPCDet's extensions that have no operator here.
_MISSING = {
    "pcdet.ops.bev_pool.bev_pool_ext": ("bev_pool_forward", "bev_pool_backward"),
    "pcdet.ops.ingroup_inds.ingroup_inds_cuda": ("forward",),
    "pcdet.ops.roiaware_pool3d.roiaware_pool3d_cuda": ("forward", "backward"),
    "pcdet.ops.pointnet2.pointnet2_stack.pointnet2_stack_cuda": (
        "voxel_query_wrapper",
        "query_stacked_local_neighbor_idxs_wrapper_stack",
        "query_three_nn_by_stacked_local_idxs_wrapper_stack",
        "vector_pool_wrapper",
        "vector_pool_grad_wrapper",
    ),
}

_installed = False
_device: str | None = None


def install(device: str | None = None) -> None:
    """Stands this package in for OpenPCDet's CUDA extensions and for spconv, in this process.

    Call it before `import pcdet`, at the top of the program, so that spawned workers run it too.
    Calling it again does nothing. An operator that this package lacks raises NotImplementedError,
    with its name, when it is called. `torch.load` learns to read the NumPy floats in OpenPCDet's
    checkpoints, and the aliases `np.int` and `np.bool` come back.

    Args:
        device: Where OpenPCDet's hard-coded `.cuda()` calls put tensors, for the whole process.
            `"npu"` uses torch_npu's `transfer_to_npu`; `"cpu"` makes those calls do nothing. None
            means `"npu"` where there is one, and otherwise leaves them alone, with a warning.

    Raises:
        ValueError: `device` is none of these, or is `"npu"` on a machine without one.
        RuntimeError: `pcdet` is already imported, or another device is already installed.
    """
    global _installed, _device
    if device not in (None, "cpu", "npu"):
        raise ValueError(f"device must be 'cpu', 'npu' or None, got {device!r}")
    if not _installed and "pcdet" in sys.modules:
        raise RuntimeError("call ascend3d.pcdet.install() before the first import of pcdet")
    if _device is not None:
        if device not in (None, _device):
            raise RuntimeError(f"ascend3d.pcdet is already installed for device {_device!r}")
        return
    if device == "cpu":
        _keep_cuda_calls_on_cpu()
    elif _has_npu():
        importlib.import_module("torch_npu.contrib.transfer_to_npu")
        device = "npu"
    elif device == "npu":
        raise ValueError("device 'npu' needs torch_npu and an NPU; without one, pass device='cpu'")
    else:
        warnings.warn(
            "there is no NPU, so OpenPCDet's .cuda() calls are left as they are; "
            "to run its models on the CPU, call install(device='cpu')",
            stacklevel=2,
        )
    _device = device
    if not _installed:
        _install_extensions()
        _install_spconv()
        sys.meta_path.append(_VersionFinder())
        torch.serialization.add_safe_globals(NUMPY_FLOATS)
        for alias in (int, bool):  # NumPy 1.24 removed them, and OpenPCDet still uses them.
            vars(np).setdefault(alias.__name__, alias)
        _installed = True


def _has_npu() -> bool:
    try:
        return importlib.import_module("torch_npu").npu.is_available()
    except ModuleNotFoundError:
        return False


def _keep_cuda_calls_on_cpu() -> None:
    def stay(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return self

    for owner, name, value in (
        (torch.Tensor, "cuda", stay),
        (torch.nn.Module, "cuda", stay),
        (torch.cuda, "FloatTensor", torch.FloatTensor),
        (torch.cuda, "IntTensor", torch.IntTensor),
    ):
        setattr(owner, name, value)


def _install_extensions() -> None:
    from ascend3d.pcdet import box_extensions, pointnet2_batch, pointnet2_stack

    provided = box_extensions.EXTENSIONS | {
        "pcdet.ops.pointnet2.pointnet2_batch.pointnet2_batch_cuda": pointnet2_batch.FUNCTIONS,
        "pcdet.ops.pointnet2.pointnet2_stack.pointnet2_stack_cuda": pointnet2_stack.FUNCTIONS,
    }
    for name in provided | _MISSING:
        members = {function.__name__: function for function in provided.get(name, ())}
        members |= {function: _missing(name, function) for function in _MISSING.get(name, ())}
        _add_module(name, **members)


def _install_spconv() -> None:
    from ascend3d import spconv
    from ascend3d.pcdet.voxel_generator import VoxelGenerator

    for name in [name for name in sys.modules if name.partition(".")[0] == "spconv"]:
        del sys.modules[name]
    sys.modules["spconv.pytorch"], sys.modules["spconv.pytorch.conv"] = spconv, spconv.conv
    _add_module(
        "spconv",
        __path__=[],
        __version__=_SPCONV_VERSION,
        constants=_add_module("spconv.constants"),
        pytorch=spconv,
        utils=_add_module("spconv.utils", VoxelGenerator=VoxelGenerator),
    )


def _add_module(name: str, **members: Any) -> ModuleType:
    module = sys.modules[name] = importlib.util.module_from_spec(ModuleSpec(name, None))
    vars(module).update(members)
    return module


def _missing(module: str, function: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError(f"ascend3d has no operator for OpenPCDet's {module}.{function}")

    return refuse


class _VersionFinder(MetaPathFinder, Loader):
    """Supplies `pcdet.version` where it is absent: only OpenPCDet's CUDA build writes that file."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == "pcdet.version" else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__version__"] = _OPENPCDET_VERSION

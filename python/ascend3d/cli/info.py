"""Show versions, what is usable here, and how to get what is not."""

import argparse
import platform
from importlib import metadata

from ascend3d.framework.cann import find_toolkit, installed_package
from ascend3d.op_host import operators
from ascend3d.tables import format_table
from ascend3d.toolchain import ToolchainError, cache_directory, find_compiler


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command takes none."""


def run(arguments: argparse.Namespace) -> int:
    import torch

    versions = ", ".join(f"{name} {_version(name)}" for name in ("torch", "numpy", "numba"))
    print(f"ascend3d {_version('ascend3d')}, Python {platform.python_version()}, {versions}")
    print(f"{platform.system()} on {platform.machine()}; kernel cache in {cache_directory()}\n")
    features = [
        ("CPU paths", True, f"{torch.get_num_threads()} threads"),
        ("Simulator", *_compiler()),
        ("DSL kernels", *_package("cannbot-dsl", "install the dsl extra, on Python 3.10 to 3.12")),
        ("ONNX export", *_package("onnxscript", "install the onnx extra")),
        ("NPU", *_npu()),
        ("CANN", *_cann()),
        ("Operator package", *_operator_package()),
    ]
    rows = [(name, "yes" if usable else "no", detail) for name, usable, detail in features]
    print(format_table(("Feature", "Usable", "Detail"), rows), end="\n\n")
    kernels = [
        (each.name, ", ".join(each.kernel.dtypes), ", ".join(each.kernel.chips))
        for each in operators()
    ]
    print(format_table(("Ascend kernel", "Dtypes", "Chips"), kernels))
    return 0


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _package(distribution: str, remedy: str) -> tuple[bool, str]:
    version = _version(distribution)
    return (True, f"{distribution} {version}") if version else (False, remedy)


def _compiler() -> tuple[bool, str]:
    try:
        return True, find_compiler()
    except ToolchainError:
        return False, "install g++, or name it in ASCEND3D_CXX"


def _npu() -> tuple[bool, str]:
    from ascend3d.testing.execution import Execution

    installed, detail = _package("torch-npu", "install CANN and torch_npu on a host with an NPU")
    if installed:
        try:
            Execution("npu")
        except ValueError as reason:
            return False, str(reason)
    return installed, detail


def _cann() -> tuple[bool, str]:
    toolkit = find_toolkit()
    if toolkit is None:
        return False, "install the CANN toolkit, and source its set_env.sh"
    return True, f"CANN {toolkit.version} in {toolkit.root}"


def _operator_package() -> tuple[bool, str]:
    folder = installed_package()
    return (True, str(folder)) if folder else (False, "run `ascend3d package` where CANN is")

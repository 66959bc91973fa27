"""Building and loading the torch_npu binding, once for each PyTorch and torch_npu."""

import sys
import sysconfig
from functools import cache
from pathlib import Path
from typing import Any

import torch

from ascend3d import toolchain
from ascend3d.framework.codegen.binding import NAMESPACE, binding_source
from ascend3d.framework.project import ascendc_operators

_EXTENSION_HEADER = "include/third_party/op-plugin/op_plugin/include/npu_cpp_extension.h"


def build_binding(torch_npu: Path) -> Path:
    """The binding's library for the torch_npu in that folder. A first build takes some seconds."""
    if not (torch_npu / _EXTENSION_HEADER).is_file():
        raise toolchain.ToolchainError(
            f"the torch_npu in {torch_npu} cannot call custom operators: it lacks "
            f"{Path(_EXTENSION_HEADER).name}. Install the release for CANN 9.0 or later."
        )
    source = binding_source(ascendc_operators())
    pytorch = Path(torch.__file__).parent
    major, minor = torch.__version__.split(".")[:2]
    includes = [
        pytorch / "include",
        pytorch / "include/torch/csrc/api/include",
        torch_npu / "include",
        torch_npu / "include/third_party/op-plugin",
        torch_npu / "include/third_party/acl/inc",
        Path(sysconfig.get_path("include")),
    ]
    flags = [
        *("-std=c++20", "-O1", "-shared", "-fPIC", f"-DCURRENT_VERSION=V{major}R{minor}"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(f"-isystem{folder}" for folder in includes),
        *(f"-L{pytorch / 'lib'}", f"-L{torch_npu / 'lib'}", "-lc10", "-ltorch_cpu", "-ltorch_npu"),
    ]

    def build(folder: Path) -> None:
        (folder / "binding.cpp").write_text(source, encoding="utf-8")
        arguments = ["binding.cpp", "-o", "binding.so", *flags]
        toolchain.run_compiler(arguments, what="the torch_npu binding", cwd=folder)

    key: list[toolchain.KeyPart] = [source, torch.__version__, torch_npu / "version.py", *flags]
    return toolchain.cached_build("binding", key, build) / "binding.so"


@cache
def load_binding() -> Any:
    """The namespace of the binding's operators."""
    torch.ops.load_library(str(build_binding(Path(sys.modules["torch_npu"].__path__[0]))))
    return getattr(torch.ops, NAMESPACE)

"""The CANN custom-operator project: our kernels and tilings, and the registration around them."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ascend3d import op_host, op_kernel, toolchain
from ascend3d.files import atomic_write
from ascend3d.framework.builtin import is_standard_in_onnx
from ascend3d.framework.codegen.onnx_plugin import plugin_source
from ascend3d.framework.codegen.registration import definition_source, prototype_header
from ascend3d.framework.codegen.shape_rule import declaration_header
from ascend3d.framework.ge_types import ge_type
from ascend3d.op_host.declaration import Operator

VENDOR = "ascend3d"
MANIFEST = "op_api/ascend3d.json"
"""Installed with the package: the chips that it was built for, and a digest of its sources.
CANN's installer copies only its own few folders, so it lies in one of them."""


def ascendc_operators() -> list[Operator]:
    """The operators whose kernels the package holds. DSL kernels are compiled on first use."""
    return [each for each in op_host.operators() if each.kernel.language == "ascendc"]


def _copied(root: Path, prefix: str, folders: Sequence[str]) -> dict[str, str]:
    paths = [path for folder in folders for path in sorted((root / folder).glob("*"))]
    return {
        f"{prefix}/{path.relative_to(root)}": path.read_text(encoding="utf-8")
        for path in paths
        if path.suffix in (".h", ".cpp")
    }


def source_files() -> dict[str, str]:
    """The project's C++, by relative path."""
    operators = op_host.operators()
    folders = [".", "common", *(operator.name for operator in ascendc_operators())]
    files = {
        **_copied(Path(op_host.__file__).parent, "op_host", folders),
        **_copied(Path(op_kernel.__file__).parent, "op_kernel", folders),
        **_copied(Path(__file__).parent, "framework", ["cpp"]),
        "op_host/ascend3d_proto.h": prototype_header(operators),
        "op_host/ascend3d_proto.cpp": '#include "ascend3d_proto.h"\n',
        "framework/onnx_plugin/ascend3d_plugin.cpp": plugin_source(
            [operator for operator in operators if not is_standard_in_onnx(operator)]
        ),
    }
    for operator in operators:
        stem = f"op_host/{operator.name}/{operator.name}"
        files[f"{stem}_declaration.h"] = declaration_header(operator)
        files[f"{stem}_def.cpp"] = definition_source(operator)
    return files


@cache
def source_digest() -> str:
    """Changes whenever an installed package must be rebuilt."""
    return toolchain.digest(part for item in sorted(source_files().items()) for part in item)


def _build_files(socs: Sequence[str]) -> dict[str, str]:
    tiled = ascendc_operators()
    python_run = [operator for operator in op_host.operators() if operator not in tiled]
    tiled_sources = " ".join(
        f"{each.name}/{each.name}_{part}.cpp" for each in tiled for part in ("def", "tiling")
    )
    other_sources = " ".join(f"{each.name}/{each.name}_def.cpp" for each in python_run)
    kernel_sources = "".join(
        f"npu_op_kernel_sources(ascendc_kernels OP_TYPE {ge_type(each)}\n"
        f"    KERNEL_DIR ./ KERNEL_FILE {each.name}/{each.name}.cpp)\n"
        for each in tiled
    )
    return {
        "CMakeLists.txt": f"""cmake_minimum_required(VERSION 3.16)
project({VENDOR})
set(CMAKE_CXX_STANDARD 17)
set(ASCEND_COMPUTE_UNIT {" ".join(socs)})
find_package(ASC REQUIRED)
npu_op_package({VENDOR} TYPE RUN CONFIG INSTALL_PATH ${{CMAKE_BINARY_DIR}})
npu_op_package_add({VENDOR} FILES ${{CMAKE_SOURCE_DIR}}/{MANIFEST} PACKAGE_PATH op_api)
add_subdirectory(framework)
add_subdirectory(op_host)
add_subdirectory(op_kernel)
""",
        "framework/CMakeLists.txt": f"""\
npu_op_library(cust_onnx_parsers ONNX_PLUGIN onnx_plugin/ascend3d_plugin.cpp)
npu_op_package_add({VENDOR} LIBRARY cust_onnx_parsers)
""",
        "op_host/CMakeLists.txt": f"""file(GLOB tiled {tiled_sources})
npu_op_code_gen(SRC ${{tiled}} PACKAGE {VENDOR} OUT_DIR ${{ASCEND_AUTOGEN_PATH}}
    COMPILE_OPTIONS -std=c++17)
npu_op_library(cust_optiling TILING ${{tiled}})
file(GLOB aclnn ${{ASCEND_AUTOGEN_PATH}}/aclnn_*.cpp)
npu_op_library(cust_opapi ACLNN ${{aclnn}})
# Our prototypes replace the generated op_proto.cc, which has no dtypes and no DSL operators.
npu_op_library(cust_op_proto GRAPH ${{tiled}} {other_sources}
    ascend3d_proto.cpp ../framework/cpp/launch_def.cpp)
npu_op_package_add({VENDOR} LIBRARY cust_optiling cust_opapi cust_op_proto)
npu_op_package_add({VENDOR} FILES ${{CMAKE_CURRENT_SOURCE_DIR}}/ascend3d_proto.h TYPE GRAPH)
""",
        "op_kernel/CMakeLists.txt": f"""{kernel_sources}\
npu_op_kernel_library(ascendc_kernels SRC_BASE ${{CMAKE_CURRENT_SOURCE_DIR}}
    TILING_LIBRARY cust_optiling)
npu_op_package_add({VENDOR} LIBRARY ascendc_kernels)
""",
    }


def write_project(folder: Path, socs: Sequence[str]) -> None:
    """Lay the project out in `folder`, which is new, empty, or holds an earlier layout."""
    is_taken = any(folder.iterdir()) if folder.is_dir() else folder.exists()
    if is_taken and not (folder / MANIFEST).is_file():
        raise ValueError(
            f"the output folder must be new, empty or an earlier ascend3d project, got {folder}"
        )
    manifest = json.dumps({"socs": list(socs), "sources": source_digest()})
    for name, text in {MANIFEST: manifest, **_build_files(socs), **source_files()}.items():
        with atomic_write(folder / name) as draft:
            draft.write_text(text, encoding="utf-8")

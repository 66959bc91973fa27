"""The call that runs an author's own Ascend C file."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ascend3d.arguments import as_bounded
from ascend3d.compiling import uncompiled
from ascend3d.sim.arguments import Argument, c_type_name
from ascend3d.sim.build import Defines, compile_kernel
from ascend3d.sim.context import active_run
from ascend3d.sim.launcher import DEFAULT_STEP_LIMIT, launch


@uncompiled
def run_kernel(
    source: str | os.PathLike[str],
    entry: str,
    arguments: Sequence[Argument],
    *,
    blocks: int = 1,
    tiling_key: int = 0,
    defines: Defines | None = None,
    include_paths: Sequence[str | os.PathLike[str]] = (),
    core: str | None = None,
    auto_sync: bool = True,
    step_limit: int = DEFAULT_STEP_LIMIT,
) -> list[torch.Tensor]:
    """Compile an Ascend C file, then run, check and time one of its kernels.

    Call it inside `simulate`, whose run receives the launch and its profile. Host code in the file
    is ignored. The build is cached by content, so an edit takes effect in the next call.

    Args:
        source: The path of a ``.cpp`` or ``.asc`` file.
        entry: The ``__global__`` function, with any template arguments: ``"add<half, 128>"``.
        arguments: One for each parameter of `entry`. For a pointer: a CPU tensor that the kernel
            only reads, an `Output`, an `InOut`, a `Workspace`, or None. For a tiling struct, by
            pointer or by value: a `ctypes.Structure`, a NumPy record or bytes. For a scalar: a
            number. If the source registers no tiling struct, ``GET_TILING_DATA`` takes the fields
            of the last argument.
        blocks: The number of blocks to launch.
        tiling_key: The value that ``TILING_KEY_IS`` compares with.
        defines: Macros, as for the compiler's ``-D``.
        include_paths: Folders to search for headers, besides the file's own.
        core: ``"vector"``, ``"cube"``, ``"mix"`` (one cube and two vector cores to a block) or
            ``"mix_1_1"``. The default is what the source declares, or else ``"vector"``.
        auto_sync: False matches the vendor's ``--cce-auto-sync=off``.
        step_limit: How long a core may run before it counts as hung, in about host instructions.

    Returns:
        One new tensor for each `Output` and `InOut`, in order.

    Raises:
        KernelError: The checker found a fault; it names the file and the line.
        CompileError: The source does not compile. `UnimplementedApiError`, a subclass, names the
            call or header that the simulator lacks.
    """
    run = active_run()
    if run is None:
        raise RuntimeError("run_kernel works only inside `with simulate(soc):`")
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"source must be a file's path, got {type(source).__name__}")
    if not os.path.isfile(source):
        raise ValueError(f"source must be the path of an existing file, got {source!r:.200}")
    if not isinstance(arguments, list | tuple):
        raise TypeError(f"arguments must be a list, got {type(arguments).__name__}")
    if isinstance(include_paths, str | os.PathLike):
        raise TypeError(f"include_paths must be a list of folders, got {include_paths!r}")
    as_bounded("tiling_key", tiling_key, 0, 2**64 - 1)
    kernel = compile_kernel(
        Path(source),
        entry,
        run.chip,
        defines=defines,
        include_paths=include_paths,
        core=core,
        tiling_key=tiling_key,
        prelude=_tiling_declaration(arguments[-1]) if arguments else "",
    )
    return launch(run, kernel, arguments, blocks=blocks, auto_sync=auto_sync, step_limit=step_limit)


def _tiling_declaration(argument: Argument) -> str:
    """The struct that CANN would generate from the host's BEGIN_TILING_DATA_DEF."""
    if isinstance(argument, ctypes.Structure):
        dtype = np.dtype(type(argument))
    elif isinstance(argument, np.void) and argument.dtype.names:
        dtype = argument.dtype
    else:
        return ""
    return f"#pragma pack(push, 1)\nusing SimTilingData = {_c_type(dtype)};\n#pragma pack(pop)"


def _c_type(dtype: np.dtype) -> str:
    if dtype.fields is None:
        if dtype.kind not in "biuf" or not dtype.isnative:
            raise TypeError(f"a tiling struct's fields must be numbers or structs, got {dtype}")
        return c_type_name(dtype.name)
    members, end = [], 0
    for name, (field, offset, *_) in sorted(dtype.fields.items(), key=lambda item: item[1][1]):
        if not name.isidentifier():
            raise ValueError(f"a tiling struct's fields must have C++ names, got {name!r}")
        if offset > end:
            members.append(f"char sim_padding{end}[{offset - end}];")
        extents = "".join(f"[{size}]" for size in field.shape)
        members.append(f"{_c_type(field.base)} {name}{extents};")
        end = offset + field.itemsize
    if dtype.itemsize > end:
        members.append(f"char sim_padding{end}[{dtype.itemsize - end}];")
    return f"struct {{ {' '.join(members)} }}"

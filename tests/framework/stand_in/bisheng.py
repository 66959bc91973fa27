"""Stands in for CANN's compiler under the DSL.

g++ builds the host code that the DSL really emits. Its launch goes to the simulated kernel.
"""

import ctypes
import re
import traceback
from types import SimpleNamespace

import torch

import ascend3d
from ascend3d import toolchain
from ascend3d.framework.device import device_chip
from ascend3d.op_kernel.lowering import lower
from ascend3d.op_kernel.program import DYNAMIC
from ascend3d.sim.arguments import Output
from ascend3d.sim.dsl import run_program
from tests.framework.stand_in.cann import EVENTS, Event, host_view, run_queued

PRELUDE = """
#include <cstddef>
#include <cstdint>
#include <cstring>
#define __gm__
using aclrtStream = void*;
struct half;
struct bfloat16_t;
extern "C" { void (*on_launch)(void* stream, const void* const* tensors); }
template <typename... Tensors>
void Launch(void* stream, const Tensors&... tensors) {
    const void* each[] = {&tensors...};
    on_launch(stream, each);
}
"""
Words = ctypes.POINTER(ctypes.c_int64)
OnLaunch = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(Words))


def _host_code(source):
    source = source[source.index("struct ProfilingTensorV1") :]
    source = re.sub(
        r"^[^\n]*(__global__|__simd_vf__).*?^}$", "", source, flags=re.MULTILINE | re.DOTALL
    )
    return PRELUDE + re.sub(r"\w+<<<[^>]*, (\w+)>>>\(", r"Launch(\1, ", source)


def _simulate(program, structs):
    """Each struct holds a pointer, then the shape, then the strides."""
    tensors, sizes = [], []
    for index, declared in enumerate(program.tensors):
        rank = len(declared.shape)
        address, *layout = structs[index][: 1 + 2 * rank]
        shape, dtype = layout[:rank], getattr(torch, declared.dtype)
        tensors.append(host_view(address, shape, dtype, layout[rank:]))
        sizes += [
            size for size, given in zip(shape, declared.shape, strict=True) if given == DYNAMIC
        ]
    *inputs, output = tensors
    with ascend3d.simulate(device_chip()):
        (result,) = run_program(program, [*inputs, Output(output.shape, output.dtype), *sizes])
    output.copy_(result)


def compile_for_device(program):
    """What `ascend3d.op_kernel.lowering.compile_for_device` returns, as far as we use it."""
    source = _host_code(lower(program).source)

    def build(folder):
        (folder / "host.cpp").write_text(source)
        arguments = ["host.cpp", "-shared", "-fPIC", "-o", "host.so"]
        toolchain.run_compiler(arguments, what="the DSL's host code", cwd=folder)

    @OnLaunch
    def on_launch(stream, structs):
        try:
            run_queued()
            EVENTS.append(Event(program.module, torch.npu.current_device(), stream))
            _simulate(program, structs)
        except Exception:  # it cannot cross C; the test then fails on the unwritten output
            traceback.print_exc()

    path = str(toolchain.cached_build("tests", [source], build) / "host.so")
    slot = ctypes.c_void_p.in_dll(ctypes.CDLL(path), "on_launch")
    slot.value = ctypes.cast(on_launch, ctypes.c_void_p).value
    symbol = re.search(r"(\w+)__cannbot_invoke_v9", source)[1]
    return SimpleNamespace(so_path=path, symbol_name=symbol, keeps_alive=on_launch)

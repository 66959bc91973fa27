"""The build's parts: reading the dialect, counting scalar work, and a warning-free runtime."""

import re
from pathlib import Path

import numpy as np
import pytest

from ascend3d import toolchain
from ascend3d.chips import find_chip
from ascend3d.sim import instrument, simulate
from ascend3d.sim.build import compile_kernel
from ascend3d.sim.dialect import describe_entry
from ascend3d.sim.launcher import launch
from ascend3d.sim.runtime import DEVICE, runtime_sources


@pytest.mark.parametrize(
    ("declaration", "body", "kind"),
    [
        ("__global__ __aicore__", "", "vector"),
        ("__cube__ __global__", "", "cube"),
        ("template <int N>\n__global__ __mix__(1, 2)", "", "mix"),
        ("__global__ __mix__(0,1)", "", "vector"),
        ("__global__", "KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_1);", "mix_1_1"),
        (
            "__global__",
            "KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);"
            "KERNEL_TASK_TYPE(30, KERNEL_TYPE_MIX_AIC_1_2);"
            "KERNEL_TASK_TYPE(3, KERNEL_TYPE_AIC_ONLY);",
            "cube",
        ),
    ],
)
def test_kernel_type_is_read_from_the_entry_alone(tmp_path, declaration, body, kind):
    source = tmp_path / "kernel.cpp"
    other = "__global__ __mix__(1, 1) void {}() {{ KERNEL_TASK_TYPE(3, KERNEL_TYPE_MIX_AIC_1_1); }}"
    entry = f"{declaration} void f(GM_ADDR x) {{ {body} }}"
    lines = ['#include "basic/system.h"', other.format("off"), entry, other.format("f2")]
    source.write_text("\n".join(lines))
    found = describe_entry(toolchain.preprocess(source, [f"-I{DEVICE}"]), "f<1>", 3)
    assert found[:3] == (kind, str(source), 3 + declaration.count("\n"))


def test_scalar_work_is_charged_by_the_instruction():
    text = """
        __global__ void f(int rounds, bool longer) {
            volatile float kept;
            float x = rounds;
            if (longer) {
                for (int i = 0; i < rounds; ++i) x = ((((x * x + 1) * x + 2) * x + 3) * x + 4) * x;
            } else {
                for (int i = 0; i < rounds; ++i) x = x * x;
            }
            kept = x;
        }
    """
    kernel = compile_kernel(text, "f", find_chip("ascend910b"))

    def cycles(rounds, longer):
        with simulate("ascend910b") as run:
            launch(run, kernel, [rounds, longer], blocks=1)
        return run.cycles

    short, long = (np.diff([cycles(n * 10000, longer) for n in (1, 2, 3)]) for longer in (0, 1))
    assert short[0] == pytest.approx(short[1], abs=2)
    assert long[0] > 1.5 * short[0] > 0


def test_aarch64_blocks_are_charged_without_their_hooks():
    hook = "\tbl\t__sanitizer_cov_trace_pc"
    body = ["\tldr\tw1, [x19]", "\t.loc 1 2 3", "\tmov\tx0, x19", "\tbl\t__tsan_read4", "\tadd\tw1"]
    lines = ["f:", hook, *body, ".L2:", hook, "\tret", "\t.cfi_endproc"]
    charged = instrument.charge_blocks("\n".join(lines), "aarch64").split("\n")
    assert [line for line in charged if "w0" in line] == ["\tmov\tw0, 2", "\tmov\tw0, 1"]
    assert charged.count("\tbl\tsim_charge") == 2
    assert hook not in charged


def test_runtime_and_headers_compile_without_warnings():
    flags = ["-fsyntax-only", "-Wall", "-Wextra", "-Werror", f"-I{DEVICE}"]
    headers = ["kernel_operator.h", "c_api/asc_simd.h", "acl/acl.h", "entry.h"]
    text = "".join(f'#include "{header}"\n' for header in headers)
    sources = runtime_sources()
    assert DEVICE / "core" / "main.cpp" in sources
    toolchain.run_compiler([*flags, *sources, "-x", "c++", "-"], what="the runtime", stdin=text)


def test_every_documented_name_is_in_the_headers():
    page = (Path(__file__).parents[2] / "docs" / "simulator.md").read_text(encoding="utf-8")
    table = page.partition("| Group | Names |")[2].partition("\n\n")[0]
    names = set(re.findall(r"`([A-Za-z]\w+)`", table)) - {"Whole", "Block"}
    text = '#include "kernel_operator.h"\n#include "c_api/asc_simd.h"'
    flags = ["-E", "-dD", f"-I{DEVICE}", "-x", "c++", "-"]
    declared = set(re.findall(r"\w+", toolchain.run_compiler(flags, what="the API", stdin=text)))
    assert len(names) > 100
    assert names - declared == set()

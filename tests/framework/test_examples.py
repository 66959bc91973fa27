"""The programs in examples/ge."""

import contextlib
import io
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ascend3d import golden, toolchain
from ascend3d.framework.project import write_project
from tests.framework.compiled_inference import WARNINGS
from tests.framework.machine import on_machine
from tests.framework.wheel import torch_npu_folder

EXAMPLES = Path(__file__).parents[2] / "examples" / "ge"


def _printed_by(name):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return output.getvalue()


@pytest.mark.parametrize(
    ("name", "shape", "runs"),
    [("ball_query_graph.py", (-1, -1, 16), 3), ("voxel_conv_graph.py", (-1, 6, -1, -1), 2)],
)
def test_python_graph_runs(name, shape, runs):
    printed = on_machine("ascend950", _printed_by, name)
    assert f"inferred shape: {shape}" in printed
    assert printed.count("the golden result") == runs


def test_cpp_graph_and_every_prototype_compile_against_ges_headers(tmp_path):
    write_project(tmp_path, ["ascend950"])
    flags = [f"-isystem{torch_npu_folder() / 'include'}", f"-I{tmp_path / 'op_host'}", *WARNINGS]
    source, program = EXAMPLES / "test_geir_ball_query.cpp", tmp_path / "example.o"
    toolchain.run_compiler(
        [source, "-c", "-o", program, "-D_GLIBCXX_USE_CXX11_ABI=0", *flags], what="the example"
    )
    assert b"Ascend3dBallQuery" in program.read_bytes()


GOLDEN_PROGRAM = """
#include <cstdio>
#include "ball_query_golden.h"
int main() {
    std::vector<float> xyz(CLOUDS * 3 * 300), centers(CENTERS * CLOUDS * 3);
    if (!fread(xyz.data(), 4 * xyz.size(), 1, stdin)) return 1;
    if (!fread(centers.data(), 4 * centers.size(), 1, stdin)) return 1;
    for (int32_t index : Golden(xyz, centers, 300)) printf("%d ", index);
}
"""


def test_cpp_examples_golden_result_is_ours(tmp_path):
    (tmp_path / "main.cpp").write_text(GOLDEN_PROGRAM)
    toolchain.run_compiler(["main.cpp", f"-I{EXAMPLES}"], what="the formula", cwd=tmp_path)
    rng = np.random.default_rng(0)
    xyz, centers = rng.random((2, 3, 300), np.float32) ** 2, rng.random((64, 2, 3), np.float32) ** 2
    printed = subprocess.check_output(tmp_path / "a.out", input=xyz.tobytes() + centers.tobytes())
    expected = golden.ball_query(xyz, centers, 0.05, 0.2, 16)
    assert list(map(int, printed.split())) == expected.flatten().tolist()

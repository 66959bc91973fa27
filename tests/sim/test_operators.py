"""What `simulate` does with any operator, whatever its kernel computes."""

import pytest
import torch

import ascend3d
from ascend3d.op_host.ball_query.declaration import OPERATOR
from ascend3d.op_host.declaration import NoKernelError
from ascend3d.sim import KernelError
from ascend3d.sim.operators import simulate_operator


@pytest.mark.parametrize(
    ("chip", "dtype"), [("ascend910b", torch.half), ("ascend950", torch.float)]
)
def test_missing_kernel_is_an_error_and_never_the_cpu_code(chip, dtype):
    x = torch.ones(1, 1, 2, 2, dtype=dtype)
    with ascend3d.simulate(chip), pytest.raises(NoKernelError, match=f"on {chip}"):
        ascend3d.voxel_conv(x, x)


def test_empty_output_launches_nothing():
    with ascend3d.simulate("ascend950") as run:
        idx = ascend3d.ball_query(torch.ones(2, 3, 5), torch.ones(0, 2, 3), 0.0, 1.0, 4)
    assert (idx.shape, idx.dtype, run.launches) == ((0, 2, 4), torch.int32, [])


def test_endless_operator_kernel_is_a_hang(tmp_path):
    source = tmp_path / "ball_query.cpp"
    nops = "nop\\n\\t" * 200  # a long block uses up the steps quickly
    source.write_text(
        "__global__ void ascend3d_ball_query(void*, void*, void*, void*, void*) {\n"
        f'    for (;;) asm volatile("{nops}");\n}}'
    )
    tensors = [torch.ones(1, 3, 5), torch.ones(1, 1, 3)]
    attributes = {"min_radius": 0.0, "max_radius": 1.0, "sample_num": 4}
    problem = OPERATOR.resolve([each.shape for each in tensors], ["float32"] * 2, attributes)
    with ascend3d.simulate("ascend910b") as run, pytest.raises(KernelError) as caught:
        simulate_operator(run, problem, tensors, source=source)
    assert (caught.value.rule, caught.value.file, caught.value.line) == ("hang", str(source), 2)

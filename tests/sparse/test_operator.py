"""`ascend3d.sparse_conv` on the CPU and in built-in operators."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import ascend3d
from ascend3d.framework.builtin.sparse_conv import compute
from ascend3d.ops.sparse_conv import portable_gradients
from ascend3d.testing import assert_matches_golden
from ascend3d.testing.cases import Case, built_in_cases
from ascend3d.testing.comparison import compare, golden_result

CASES = list(built_in_cases("sparse_conv", np.random.default_rng(0)))


def operands():
    shapes = [(200, 5), (7, 4, 5), (300, 2), (4, 3), (7,)]
    return Case("sparse_conv", "small", shapes, "float32").tensors(np.random.default_rng(0))


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.name}, {case.dtype}")
def test_cpu_and_built_in_route_match_the_golden_model(case):
    tensors = case.tensors(np.random.default_rng(0))
    assert_matches_golden(ascend3d.sparse_conv, *tensors)
    if case.dtype == "float32":
        assert compare(compute(*tensors), golden_result("sparse_conv", *tensors)).passed


def test_both_routes_to_the_gradients_agree_with_autograd():
    features, weight, pairs, starts, _ = operands()
    inputs, grad = (features.requires_grad_(), weight.requires_grad_()), torch.randn(256, 7)
    expected = torch.autograd.grad(compute(*inputs, pairs, starts), inputs, grad)
    assert_close(portable_gradients(grad, *inputs, pairs, starts, True, True), expected)
    assert_close(
        torch.autograd.grad(ascend3d.sparse_conv(*inputs, pairs, starts), inputs, grad), expected
    )


def test_registration_and_strided_inputs():
    tensors = [each.t().contiguous().t() for each in operands()[:1]] + operands()[1:]
    tensors[2] = tensors[2].t().contiguous().t()
    assert_matches_golden(ascend3d.sparse_conv, *tensors)
    tensors = [each.requires_grad_(each.is_floating_point()) for each in tensors]
    torch.library.opcheck(torch.ops.ascend3d.sparse_conv.default, tensors)


def test_shape_inference():
    shapes = [(-1, 4), (16, 27, 4), (-1, 2)]
    assert ascend3d.infer_shape("SparseConv", [*shapes, (27, 4)]) == [(384, 16)]
    assert ascend3d.infer_shape("SparseConv", [*shapes, (27, -1)]) == [(-1, 16)]
    with pytest.raises(ValueError, match="27 taps"):
        ascend3d.infer_shape("SparseConv", [*shapes, (9, 4)])


@pytest.mark.parametrize(
    ("operand", "index", "value", "message"),
    [
        (2, (0, 0), 200, "input rows"),
        (2, (0, 0), -1, "input rows"),
        (2, (0, 1), 128, "output rows"),
        (2, (0, 1), -1, "output rows"),
        (2, (slice(2), 1), 5, "repeat"),
        (3, (0, 0), -1, "starts must rise"),
        (3, (1, 1), 0, "starts must rise"),
        (3, (3, 2), 301, "starts must rise"),
        (3, (3, 2), 299, "starts must rise"),
    ],
)
def test_a_damaged_table_is_refused(operand, index, value, message):
    tensors = operands()
    tensors[operand][index] = value
    with pytest.raises(ValueError, match=message):
        ascend3d.sparse_conv(*tensors)

"""The generated C++ inference, `infer_shape` and the fake kernels give one answer."""

import itertools
import math
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch._subclasses.fake_tensor import FakeTensorMode

import ascend3d
from ascend3d.op_host import find_operator, operators
from ascend3d.op_host.attributes import REQUIRED
from ascend3d.testing.cases import built_in_cases
from tests.framework import compiled_inference

each_operator = pytest.mark.parametrize("operator", operators(), ids=lambda each: each.name)

SIZES = st.sampled_from([0, 1, 2, 3, 4, 16, 100, 2**31 - 1, 2**31])
VALUES = {
    "int": st.sampled_from([-1, 1, 2, 3, 16, 2**31 - 1, 2**31]),
    "float": st.sampled_from([-1.0, 0.0, 1e-30, 0.1, 0.2, 3e38, math.inf, math.nan]),
    "ints": st.lists(st.sampled_from([-1, 0, 1, 2, 16, 32, 64, 256]), min_size=1, max_size=6),
}


@cache
def valid_calls(operator):
    return list(built_in_cases(operator.name, np.random.default_rng(0)))


@st.composite
def calls(draw, operator, unknowns):
    """A valid call with up to two things changed, so that every check is reached."""
    case = draw(st.sampled_from(valid_calls(operator)))
    shapes = [None if shape is None else list(shape) for shape in case.shapes]
    shapes += [None] * (len(operator.inputs) - len(shapes))
    attributes = dict(case.attributes)
    present = [shape for shape in shapes if shape is not None]
    for change in draw(
        st.lists(st.sampled_from(["size", "size", "rank", "attribute"]), max_size=2)
    ):
        shape = draw(st.sampled_from(present))
        if change == "size" and shape:
            shape[draw(st.integers(0, len(shape) - 1))] = draw(SIZES)
        elif change == "rank":
            shape[:] = shape[:-1] if draw(st.booleans()) else [*shape, 3]
        elif operator.attributes:
            attribute = draw(st.sampled_from(operator.attributes))
            attributes[attribute.name] = draw(VALUES[attribute.kind])
    for shape in present if unknowns else ():
        hidden = draw(st.sampled_from(["nothing", "sizes", "sizes", "rank"]))
        if hidden == "sizes":
            shape[:] = [-1 if draw(st.booleans()) else size for size in shape]
        elif hidden == "rank":
            shape[:] = [-2]
    return [None if shape is None else tuple(shape) for shape in shapes], attributes


def outcome(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except ValueError as error:
        return str(error)


def fake_shapes(operator, shapes, attributes):
    dtypes = [getattr(torch, dtype) for dtype in operator.dtypes[0]]
    given = [(each, attributes.get(each.name, each.default)) for each in operator.attributes]
    positional = [each.typed(value) for each, value in given if each.default is REQUIRED]
    keywords = {
        each.name: each.typed(value) for each, value in given if each.default is not REQUIRED
    }
    with FakeTensorMode():
        tensors = [
            None if shape is None else torch.empty((), dtype=dtype).expand(shape)
            for shape, dtype in zip(shapes, dtypes, strict=False)
        ]
        outputs = getattr(torch.ops.ascend3d, operator.name)(*tensors, *positional, **keywords)
    return [tuple(each.shape) for each in (outputs if isinstance(outputs, tuple) else [outputs])]


@each_operator
@settings(max_examples=300)
@given(data=st.data())
def test_cpp_agrees_with_infer_shape_on_unknown_sizes_and_ranks(operator, data):
    shapes, attributes = data.draw(calls(operator, unknowns=True))
    expected = outcome(ascend3d.infer_shape, operator.type_name, shapes, **attributes)
    assert outcome(compiled_inference.infer_shapes, operator, shapes, attributes) == expected


@each_operator
@settings(max_examples=150)
@given(data=st.data())
def test_cpp_agrees_with_the_fake_kernel(operator, data):
    shapes, attributes = data.draw(calls(operator, unknowns=False))
    expected = outcome(compiled_inference.infer_shapes, operator, shapes, attributes)
    tensors = [*shapes, *([] if isinstance(expected, str) else expected)]
    if all(math.prod(filter(None, shape or ())) < 2**60 for shape in tensors):  # PyTorch's limit
        assert outcome(fake_shapes, operator, shapes, attributes) == expected


@each_operator
def test_cpp_agrees_on_every_combination_of_dtypes(operator):
    names = ["float16", "bfloat16", "float32", "int32"]
    choices = [[*names, None] if port.optional else names for port in operator.inputs]
    for dtypes in itertools.product(*choices):
        try:
            expected = list(operator.infer_dtypes(dtypes))
        except TypeError as error:
            expected = str(error)
        assert outcome(compiled_inference.infer_dtypes, operator, dtypes) == expected


RADII = {"min_radius": 0.0, "max_radius": 1.0, "sample_num": 8}


@pytest.mark.parametrize(
    ("name", "shapes", "attributes", "expected"),
    [
        ("BallQuery", [(4, 3, -1), (-2,)], RADII, [(-1, -1, 8)]),
        ("BallQuery", [(-1, -1, -1), (5, 2, -1)], RADII, [(5, 2, 8)]),
        ("BallQuery", [(2, 4, 9), (5, 2, 3)], RADII, "xyz must be (B, 3, N), got (2, 4, 9)"),
        ("BallQuery", [(2, 3, 9), None], RADII, "ball_query needs the input center_xyz"),
        (
            "VoxelConv",
            [(-1, 64, -1, 128), (32, 64, 3, 3), None],
            {"padding": 1},
            [(-1, 32, -1, 128)],
        ),
        ("VoxelConv", [(-2,), (32, 64, 3), (32,)], {}, [(-1, 32, -1)]),
        ("VoxelConv", [(-2,), (-2,), None], {}, [(-2,)]),
    ],
)
def test_cpp_gives_the_specified_answers(name, shapes, attributes, expected):
    assert (
        outcome(compiled_inference.infer_shapes, find_operator(name), shapes, attributes)
        == expected
    )

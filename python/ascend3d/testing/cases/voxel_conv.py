"""Built-in accuracy cases of the dense convolution."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ascend3d.op_host.voxel_conv.declaration import MAX_DILATION, MAX_PADDING, MAX_STRIDE
from ascend3d.testing.cases import Case

# Name, x, weight, attributes.
_FIXED: list[tuple[str, tuple[int, ...], tuple[int, ...], dict[str, Any]]] = [
    ("3x3", (1, 64, 128, 128), (64, 64, 3, 3), {"padding": 1}),
    ("wide map, stride 2", (2, 32, 62, 432), (48, 32, 3, 3), {"stride": 2, "padding": 1}),
    ("1x1, ragged channels", (2, 75, 19, 23), (18, 75, 1, 1), {}),
    ("four-sided padding", (1, 3, 21, 17), (10, 3, 5, 4), {"padding": (0, 3, 2, 1)}),
    ("depthwise", (1, 24, 20, 20), (24, 1, 3, 3), {"padding": 1, "groups": 24}),
    ("capped tiles", (1, 40, 18, 50), (40, 40, 3, 3), {"tile_shape": (32, 32, 16), "block_num": 3}),
    (
        "largest attributes",
        (1, 5, 90, 130),
        (7, 5, 2, 3),
        {"stride": MAX_STRIDE, "padding": MAX_PADDING, "dilation": MAX_DILATION},
    ),
    ("1-D", (2, 10, 1001), (33, 10, 5), {"padding": (4, 0), "dilation": 2}),
    ("3-D", (1, 32, 5, 20, 24), (32, 32, 3, 3, 3), {"stride": (2, 1, 1), "padding": (0, 1, 1)}),
    ("no images", (0, 16, 8, 8), (16, 16, 3, 3), {}),
]


def cases(rng: np.random.Generator) -> Iterator[Case]:
    """Usual layers, the corners of the range, and random shapes from all of it."""
    for number, (name, x, weight, attributes) in enumerate(_FIXED):
        shapes = [x, weight, weight[:1] if number % 3 else None]
        for dtype in (("float16", "bfloat16")[number % 2], "float32"):
            yield Case("voxel_conv", name, shapes, dtype, attributes)
    for _ in range(10):
        yield random_case(rng)


def random_case(rng: np.random.Generator) -> Case:
    """A small convolution of any rank, whose attributes now and then reach their limits."""

    def draw(low: int, usual: int, limit: int) -> int:
        return int(rng.integers(low, (limit if rng.random() < 0.12 else usual) + 1))

    while True:
        axes = int(rng.choice([1, 2, 2, 2, 3]))
        kernel = [draw(1, 4, 9) for _ in range(axes)]
        size = [draw(1, 40 if axes < 3 else 14, 500) for _ in range(axes)]
        stride = [draw(1, 2, MAX_STRIDE) for _ in range(axes)]
        dilation = [draw(1, 2, MAX_DILATION) for _ in range(axes)]
        padding = [draw(0, 3, MAX_PADDING) for _ in range(2 * axes)]
        padded = np.add(size, padding[::2]) + padding[1::2]
        room = padded - np.multiply(dilation, np.subtract(kernel, 1))
        if room.min() >= 1 and padded.prod() <= 100_000 and (room / stride).prod() <= 20_000:
            break
    groups = draw(1, 1, 12)
    depth, filters = (draw(1, 70 // groups, 70) for _ in range(2))
    weight = (groups * filters, depth, *kernel)
    shapes = [(draw(1, 2, 4), groups * depth, *size), weight, weight[:1] if draw(0, 1, 1) else None]
    attributes = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    dtype = str(rng.choice(["float16", "bfloat16"]))
    return Case("voxel_conv", "random", shapes, dtype, attributes)

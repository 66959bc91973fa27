"""The cube unit's block sizes, which the DSL kernels and their tilings count in."""

C0 = 16
"""The side of a fractal, the cube unit's block: 16 pixels by 16 two-byte channels."""

ELEMENT_BYTES = 2
PIXEL_BYTES = C0 * ELEMENT_BYTES
SUM_BYTES = 4


def ceil_div(count: int, size: int) -> int:
    return (count + size - 1) // size


def round_up(count: int, size: int = C0) -> int:
    return ceil_div(count, size) * size

"""The vendor's device timings, and which of them the constants may be fitted to.

Source: Huawei's Ascend C development kit (asc-devkit, commit 82b89a1), the case studies under
examples/01_simd_cpp_api/05_best_practices. Times are the profiler's task durations in
microseconds, except for the cases in `VECTOR_PIPE_ONLY`, which time the vector pipe alone.
"""

from typing import NamedTuple

A2, ASCEND950 = "ascend910b", "ascend950"


class Published(NamedTuple):
    """One case on one chip."""

    case: str
    soc: str
    microseconds: float

    @property
    def fitted(self) -> bool:
        """Whether the case is in the fitted half, rather than held out."""
        return self.case in FITTED


FITTED = frozenset(
    {"E0", "E1", "E2", "E4", "C1", "C3", "C6", "C7", "C9", "M1", "M4", "V1", "V4", "V5"}
)
VECTOR_PIPE_ONLY = frozenset({"V1", "V2", "V4", "V5", "V6"})

_TICKS_PER_MICROSECOND = 50  # of A2's system counter
_ASCEND950_MHZ = 1650

_TIMINGS = {
    # add_high_performance
    "E0": ("add, scalar loop, 1 core", 1239689.1, 1228475.4),
    "E1": ("add, 1 core", 6909.6, 8924.0),
    "E2": ("add, 8 KB tiles", 306.6, 310.5),
    "E3": ("add, large tiles", 268.5, 251.7),
    "E4": ("add, double-buffered", 264.0, 247.7),
    "E5": ("add, inputs bypass L2", 187.7, 182.0),
    "E6": ("add, no bank conflicts", 184.5, None),
    # data_copy
    "C1": ("to UB, 1 x 128 B", 564.8, 884.1),
    "C2": ("to UB, 64 x 128 B", 233.5, 208.6),
    "C3": ("to UB, 64 x 2 KB", 215.8, 188.5),
    "C4": ("to UB, unaligned", 275.3, 192.1),
    "C5": ("to UB, 4 passes, missing L2", 828.1, 741.6),
    "C6": ("to UB, 4 passes, hitting L2", 365.7, 355.0),
    "C7": ("to L1, 64 x 128 B", 300.7, 245.1),
    "C8": ("to L1, 64 x 512 B", 230.2, 190.5),
    "C9": ("to L1, unaligned", 438.8, 206.6),
    "C10": ("to L1, 4 passes, missing L2", 899.3, 732.8),
    "C11": ("to L1, 4 passes, hitting L2", 415.0, 390.3),
    # matmul_high_performance, and for M4 matmul_basic_api_high_performance
    "M0": ("matmul, 64 x 64 tiles, 1 core", 759364.0, 1096626.4),
    "M1": ("matmul, full tiles, 1 core", 249467.1, 130560.5),
    "M2": ("matmul, all cores", 12283.8, 4332.6),
    "M3": ("matmul, L1 double-buffered", 4156.8, 2591.4),
    "M4": ("matmul, with the unit flag", 4121.2, 2572.0),
    # bank_conflict_ub (scenarios 1, 2, 5 and 7), gelu_ and softmax_high_performance
    "V1": ("1000 adds in UB", 2390 / _TICKS_PER_MICROSECOND, None),
    "V2": ("the same, reads conflict", 4167 / _TICKS_PER_MICROSECOND, None),
    "V3": ("GELU, 8 calls a tile", None, 351.5),
    "V4": ("softmax, 7 short calls a row", None, 44113 / _ASCEND950_MHZ),
    "V5": ("1000 adds, write conflicts", 3751 / _TICKS_PER_MICROSECOND, None),
    "V6": ("1000 adds, broadcast source", 3584 / _TICKS_PER_MICROSECOND, None),
}

DESCRIPTIONS = {case: description for case, (description, *_) in _TIMINGS.items()}

PUBLISHED = tuple(
    Published(case, soc, microseconds)
    for case, (_, *times) in _TIMINGS.items()
    for soc, microseconds in zip((A2, ASCEND950), times, strict=True)
    if microseconds is not None
)

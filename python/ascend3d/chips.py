"""The Ascend chips that the project targets, with the vendor's published parameters.

A SoC name such as ``ascend910b`` covers several parts, which differ in core count and clock.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

_KB = 1024
_MB = 1024 * _KB


@dataclass(frozen=True)
class Chip:
    """One part of one SoC. Buffer sizes are bytes per core, except the shared L2 cache."""

    soc: str
    part: str
    architecture: int  # the compiler's __NPU_ARCH__
    cube_cores: int
    vector_cores: int
    clock_mhz: int
    ub_bytes: int
    l1_bytes: int
    l0a_bytes: int
    l0b_bytes: int
    l0c_bytes: int
    bias_table_bytes: int
    l2_bytes: int

    @property
    def separate_cores(self) -> bool:
        """Whether cube and vector units are cores of their own, rather than halves of one."""
        return self.architecture >= 2201


_ASCEND950 = Chip(
    soc="ascend950",
    part="Ascend950PR_9589",
    architecture=3510,
    cube_cores=32,
    vector_cores=64,
    clock_mhz=1650,
    ub_bytes=248 * _KB,
    l1_bytes=512 * _KB,
    l0a_bytes=64 * _KB,
    l0b_bytes=64 * _KB,
    l0c_bytes=256 * _KB,
    bias_table_bytes=4 * _KB,
    l2_bytes=128 * _MB,
)
_A2 = replace(
    _ASCEND950,
    soc="ascend910b",
    part="Ascend910B1",
    architecture=2201,
    cube_cores=24,
    vector_cores=48,
    clock_mhz=1850,
    ub_bytes=192 * _KB,
    l0c_bytes=128 * _KB,
    bias_table_bytes=1 * _KB,
    l2_bytes=192 * _MB,
)
_A3 = replace(_A2, soc="ascend910_93", part="Ascend910_9391")
# The 310P's vector-only cores are left out: the API that the kernels use does not support them.
_ASCEND310P = replace(
    _ASCEND950,
    soc="ascend310p",
    part="Ascend310P3",
    architecture=2002,
    cube_cores=8,
    vector_cores=8,
    clock_mhz=1060,
    ub_bytes=256 * _KB,
    l1_bytes=1024 * _KB,
    bias_table_bytes=0,
    l2_bytes=16 * _MB,
)
_ASCEND910 = replace(
    _ASCEND310P,
    soc="ascend910",
    part="Ascend910A",
    architecture=1001,
    cube_cores=32,
    vector_cores=32,
    clock_mhz=1000,
    l2_bytes=32 * _MB,
)

CHIPS = {chip.soc: chip for chip in (_ASCEND950, _A2, _A3, _ASCEND310P, _ASCEND910)}
"""Each SoC's reference part, by SoC name."""

SOCS = tuple(CHIPS)


def _parts(
    reference: Chip, prefix: str, suffixes: str, cube_cores: int, clock_mhz: int, l2_mb: int
) -> list[Chip]:
    chip = replace(
        reference,
        cube_cores=cube_cores,
        vector_cores=cube_cores * reference.vector_cores // reference.cube_cores,
        clock_mhz=clock_mhz,
        l2_bytes=l2_mb * _MB,
    )
    return [replace(chip, part=prefix + suffix) for suffix in suffixes.split()]


# From CANN's platform files. The 950DT parts are left out: their memory is another design. So is
# the first generation's part "Ascend910B", whose name now means the A2's SoC.
PARTS = {
    chip.part: chip
    for chip in (
        *CHIPS.values(),
        *_parts(_ASCEND950, "Ascend950PR_", "950z", 4, 1650, 16),
        *_parts(_ASCEND950, "Ascend950PR_", "9579", 28, 1650, 128),
        *_parts(_ASCEND950, "Ascend950PR_", "957b 957c", 28, 1650, 112),
        *_parts(_ASCEND950, "Ascend950PR_", "957d", 28, 1650, 96),
        *_parts(_ASCEND950, "Ascend950PR_", "958b", 32, 1650, 112),
        *_parts(_ASCEND950, "Ascend950PR_", "9599", 36, 1800, 128),
        *_parts(_A2, "Ascend910", "B2 B2C", 24, 1800, 192),
        *_parts(_A2, "Ascend910", "B3", 20, 1800, 192),
        *_parts(_A2, "Ascend910", "B4", 20, 1500, 96),
        *_parts(_A2, "Ascend910", "B4-1", 20, 1500, 168),
        *_parts(_A3, "Ascend910_", "9362 9363", 20, 1500, 168),
        *_parts(_A3, "Ascend910_", "9372", 20, 1800, 192),
        *_parts(_A3, "Ascend910_", "9381 9382", 24, 1800, 192),
        *_parts(_A3, "Ascend910_", "9392", 24, 1850, 192),
        *_parts(_ASCEND310P, "Ascend310", "P1", 10, 1060, 16),
        *_parts(_ASCEND310P, "Ascend310", "P5", 8, 800, 16),
        *_parts(_ASCEND310P, "Ascend310", "P7", 8, 550, 16),
        *_parts(_ASCEND910, "Ascend910", "ProA", 32, 1100, 32),
        *_parts(_ASCEND910, "Ascend910", "ProB", 30, 1150, 32),
        *_parts(_ASCEND910, "Ascend910", "PremiumA", 32, 1220, 32),
    )
}
"""Every known part, by the name that ``npu-smi`` and CANN's platform files give it."""

_BY_LOWER_NAME = {name.lower(): chip for name, chip in (CHIPS | PARTS).items()}


def find_chip(name: str | Chip) -> Chip:
    """Return the chip called `name`: a SoC (``ascend910b``) or a part (``Ascend910B4``).

    Case does not matter. A SoC name gives that SoC's reference part.
    """
    if isinstance(name, Chip):
        return name
    if not isinstance(name, str):
        raise TypeError(f"soc must be a name such as 'ascend950', got {type(name).__name__}")
    key = name.strip().lower()
    if key in _BY_LOWER_NAME:
        return _BY_LOWER_NAME[key]
    allowed = f"one of {', '.join(SOCS)}, or a part's name such as Ascend910B4"
    if "310b" in key:
        raise ValueError(
            f"soc {name!r} is the Ascend 310B (Atlas 200I/500 A2), which is not supported; "
            f"it must be {allowed}"
        )
    raise ValueError(f"soc must be {allowed}; got {name!r}")

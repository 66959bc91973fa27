"""Which chip a call or a graph is for."""

import sys
from dataclasses import replace
from functools import cache
from typing import Any

from ascend3d.chips import CHIPS, PARTS, Chip, find_chip


def npu() -> Any:
    """The `torch.npu` module. Whoever holds an `npu` tensor has already imported torch_npu."""
    return sys.modules["torch_npu"].npu


def has_device() -> bool:
    """Whether torch_npu is loaded and sees an NPU."""
    return "torch_npu" in sys.modules and bool(npu().is_available())


def chip_of_part(part: str) -> Chip:
    """The chip that CANN calls `part`. One that we have no figures for gets its SoC's."""
    if part in PARTS:
        return PARTS[part]
    if part == "Ascend910B":  # a first-generation part, though the A2's SoC now has its name
        return replace(CHIPS["ascend910"], part=part)
    socs = [soc for soc in CHIPS if part.lower().startswith(soc)]
    return replace(find_chip(max(socs, key=len, default=part)), part=part)


@cache
def device_chip() -> Chip:
    """This machine's chip, with the cores that its driver reports. A host holds one kind."""
    chip = chip_of_part(npu().get_device_name())
    cube_cores = npu().get_device_properties().cube_core_num
    return replace(chip, cube_cores=cube_cores) if cube_cores > 0 else chip

"""Turns places in a kernel's machine code into its source's files and lines."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ascend3d import toolchain
from ascend3d.sim.runtime import DEVICE

_FRAME = re.compile(r"(.*):(\d+)(?: \(discriminator \d+\))?")
_BUILD_FOLDER = re.compile(r".*\.building/")


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@functools.lru_cache(maxsize=64)
def call_stacks(
    library: Path, offsets: tuple[int, ...], fallback: Location
) -> Sequence[Sequence[Location]]:
    """For each offset, its line and those of its inlined callers, without the simulator's own.

    An offset that has no such line gets `fallback`.
    """
    done = toolchain.run_program(
        [toolchain.find_binary_utility("addr2line"), "--addresses", "--inlines", "-e", library],
        stdin="".join(f"{offset:#x}\n" for offset in offsets),
    )
    done.check_returncode()
    stacks: list[list[Location]] = []
    for line in done.stdout.splitlines():
        if line.startswith("0x"):
            stacks.append([])
        elif frame := _FRAME.fullmatch(line):
            file = os.path.normpath(_BUILD_FOLDER.sub("", frame[1]))
            if not file.startswith((str(DEVICE), "/usr/include/", "<entry>", "??")):
                stacks[-1].append(Location(file, int(frame[2])))
    return [stack or [fallback] for stack in stacks]

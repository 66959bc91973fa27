"""Runs an Ascend C operator's C++ tiling, the one that CANN calls, from Python."""

import ctypes
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ascend3d.chips import Chip
from ascend3d.op_host.declaration import Problem
from ascend3d.toolchain import shared_library

_FOLDER = Path(__file__).resolve().parent
_ATTRIBUTE_KINDS = ("int", "float")


@dataclass(frozen=True)
class NativeTiling:
    """How to launch a kernel; see `Tiling` in tiling.h."""

    block_count: int
    key: int
    workspace_bytes: int
    synchronises_cores: bool
    data: bytes


# These mirror the structures of tiling.h and tiling_bridge.cpp.
class _Platform(ctypes.Structure):
    _fields_ = (
        ("architecture", ctypes.c_int32),
        ("vector_cores", ctypes.c_uint32),
        ("ub_bytes", ctypes.c_uint64),
    )


class _Input(ctypes.Structure):
    _fields_ = (
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("rank", ctypes.c_uint32),
        ("element_bytes", ctypes.c_uint32),
    )


class _Attribute(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_int32), ("real", ctypes.c_float), ("integer", ctypes.c_int64))


class _Result(ctypes.Structure):
    _fields_ = (
        ("key", ctypes.c_uint64),
        ("workspace_bytes", ctypes.c_uint64),
        ("block_count", ctypes.c_uint32),
        ("synchronises_cores", ctypes.c_uint32),
        ("data_bytes", ctypes.c_uint32),
        ("data", ctypes.c_uint8 * 1024),
    )


@functools.lru_cache(maxsize=256)
def plan(problem: Problem, chip: Chip) -> NativeTiling:
    """Tile `problem` for `chip`. Raises `ValueError` if the kernel cannot run it."""
    operator = problem.operator
    inputs = list(map(_input, problem.shapes, problem.dtypes))
    attributes = [
        _attribute(declared.kind, value)
        for declared, value in zip(operator.attributes, problem.attribute_values, strict=True)
    ]
    result = _Result()
    succeeded = _entry(operator.name)(
        ctypes.byref(_Platform(chip.architecture, chip.vector_cores, chip.ub_bytes)),
        (_Input * len(inputs))(*inputs),
        len(inputs),
        (_Attribute * len(attributes))(*attributes),
        len(attributes),
        ctypes.byref(result),
    )
    data = bytes(result.data)[: result.data_bytes]
    if not succeeded:
        raise ValueError(f"{operator.name} on {chip.soc}: {data.decode()}")
    return NativeTiling(
        result.block_count,
        result.key,
        result.workspace_bytes,
        bool(result.synchronises_cores),
        data,
    )


def _input(shape: tuple[int, ...] | None, dtype: str | None) -> _Input:
    if shape is None or dtype is None:
        return _Input()
    return _Input((ctypes.c_int64 * len(shape))(*shape), len(shape), getattr(torch, dtype).itemsize)


def _attribute(kind: str, value: Any) -> _Attribute:
    field = "real" if kind == "float" else "integer"
    return _Attribute(kind=_ATTRIBUTE_KINDS.index(kind), **{field: value})


@functools.cache
def _entry(name: str) -> Any:
    sources = [_FOLDER / "tiling_bridge.cpp", _FOLDER / name / f"{name}_tiling.cpp"]
    library = shared_library(sources, [f"-DASCEND3D_OPERATOR={name}", "-O0"])
    entry = ctypes.CDLL(str(library)).ascend3d_tile
    entry.restype = ctypes.c_bool
    return entry

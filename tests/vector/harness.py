"""Runs a few lines of vector code on buffers that the test fills and reads back."""

import numpy as np
import torch

from ascend3d.sim import InOut
from tests.sim.kernels import Snippets

BYTES = 4096

# `a`, `b` and `c` are sources and `d` the destination; h(), f() and the others view them by type.
_SETUP = """
    #define VIEW(name, T) auto name = [](auto x) { return x.template ReinterpretCast<T>(); }
    VIEW(h, half); VIEW(f, float); VIEW(bf, bfloat16_t); VIEW(i8, int8_t); VIEW(i16, int16_t);
    VIEW(u16, uint16_t); VIEW(i32, int32_t); VIEW(u32, uint32_t); VIEW(i64, int64_t);
    LocalTensor<uint8_t> all(TPosition::VECCALC, 0, 4 * 4096), d = all, a = all[4096];
    LocalTensor<uint8_t> b = all[2 * 4096], c = all[3 * 4096];
    LocalTensor<uint8_t> unwritten(TPosition::VECCALC, 4 * 4096, 4096);
    GlobalTensor<uint8_t> global;
    global.SetGlobalBuffer(memory);
    DataCopy(all, global, 4 * 4096);
    PipeBarrier<PIPE_ALL>();
    uint64_t kept = 0;
"""
_FINISH = "\nPipeBarrier<PIPE_ALL>(); i64(d).SetValue(511, kept); PipeBarrier<PIPE_ALL>();"
_FINISH += "\nDataCopy(global, d, 4096);"


class Instructions:
    """Named bodies that share one build for each chip."""

    def __init__(self, bodies):
        bodies = {name: body + _FINISH for name, body in bodies.items()}
        self.snippets = Snippets("GM_ADDR memory", _SETUP, bodies)

    def run(self, name, dtype, *sources, before=(), soc="ascend910b"):
        """The destination, which started as `before` and zeros. Its last 8 bytes are `kept`."""
        memory = np.zeros((4, BYTES), np.uint8)
        for row, array in zip(memory, (np.asarray(before, dtype), *sources), strict=False):
            row[: array.nbytes] = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        (result,) = self.snippets.run(name, [InOut(torch.from_numpy(memory))], soc=soc)
        return result[0].numpy().view(dtype)

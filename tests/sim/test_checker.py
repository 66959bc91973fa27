"""Each rule of the checker refuses a broken kernel at the right line, and passes it once mended."""

import pickle
from typing import NamedTuple

import pytest
import torch

from ascend3d.sim import InOut, Input, KernelError, Output
from tests.sim.kernels import Snippets

SETUP = """
    GlobalTensor<float> x, y;
    x.SetGlobalBuffer((__gm__ float*)x_address);
    y.SetGlobalBuffer((__gm__ float*)y_address);
    LocalTensor<float> a(TPosition::VECCALC, 0, 64), b(TPosition::VECCALC, 256, 64);
    __ubuf__ float* raw = (__ubuf__ float*)a.GetPhyAddr();
    auto load = [&] { DataCopy(a, x, 64); PipeBarrier<PIPE_ALL>(); };
    auto store = [&](LocalTensor<float> from) { PipeBarrier<PIPE_ALL>(); DataCopy(y, from, 64); };
"""


class Fault(NamedTuple):
    rule: str
    says: str
    body: str
    soc: str = "ascend910b"
    auto_sync: bool = True
    complete_output: bool = False  # else y starts as zeros, and need not be written


FAULTS = {
    "read_past_gm": Fault(
        "bounds", "bytes 32 to 288 of x", "DataCopy(a, x[ok ? 0 : 8], 64); // <-"
    ),
    "read_before_gm": Fault("bounds", "bytes -4 to 0 of x", "x.GetValue(ok ? 0 : -1); // <-"),
    "write_one_past_gm": Fault(
        "bounds", "of y, which has 256", "load(); DataCopy(y[ok ? 0 : 1], a, 64); // <-"
    ),
    "exact_copy_past_gm": Fault(
        "bounds",
        "to 260 of x",
        "DataCopyPad(a, x[63], DataCopyExtParams(1, ok ? 4 : 8, 0, 0, 0), {}); // <-",
    ),
    "write_to_input": Fault("bounds", "is an input", "load(); DataCopy(ok ? y : x, a, 64); // <-"),
    "update_of_input": Fault(
        "bounds", "is an input", "((__gm__ float*)(ok ? y_address : x_address))[3] += 1; // <-"
    ),
    "past_local_tensor": Fault("bounds", "ends at 256", "DataCopy(a[ok ? 0 : 8], x, 64); // <-"),
    "pointer_past_ub": Fault("bounds", "of UB", "raw[192 * 256 - ok] = 1; // <-"),
    "pointer_before_ub": Fault("bounds", "before the start of UB", "raw[ok - 1] = 1; // <-"),
    "null_pointer": Fault("bounds", "null", "*(ok ? raw : (float*)nullptr + zero) = 1; // <-"),
    "tensor_without_buffer": Fault(
        "bounds", "never given a buffer", "LocalTensor<float> c; DataCopy(ok ? a : c, x, 8); // <-"
    ),
    "ub_misaligned": Fault("alignment", "multiple of 32", "DataCopy(a[ok ? 8 : 4], x, 8); // <-"),
    "vector_misaligned": Fault("alignment", "of 32", "load(); Abs(b, a[ok ? 8 : 1], 8); // <-"),
    "gm_misaligned": Fault(
        "alignment",
        "multiple of 4",
        """
        x.SetGlobalBuffer((__gm__ float*)(x_address + (ok ? 4 : 2)));
        DataCopy(a, x, 8); // <-
        """,
    ),
    "ub_over_capacity": Fault(
        "capacity",
        "UB, which has 196608",
        """
        TPipe pipe; TBuf<> first, second;
        pipe.InitBuffer(first, 96 * 1024);
        pipe.InitBuffer(second, 96 * 1024 + !ok); // <-
        """,
    ),
    "part_over_buffer": Fault(
        "capacity",
        "a buffer of 64",
        """
        TPipe pipe; TBuf<> buffer; pipe.InitBuffer(buffer, 64);
        buffer.GetWithOffset<float>(ok ? 8 : 9, 32); // <-
        """,
    ),
    "poison_reaches_output": Fault(
        "uninitialised",
        "element 56 of y",
        """
        DataCopy(a, x, ok ? 64 : 56); PipeBarrier<PIPE_ALL>();
        Adds(b, a, 1.0f, 64); PipeBarrier<PIPE_ALL>();
        DataCopy(y, b, 64); // <-
        """,
    ),
    "poison_reaches_scalar": Fault(
        "uninitialised", "scalar unit", "load(); (ok ? a : b).GetValue(0); // <-"
    ),
    "poison_through_pointer": Fault(
        "uninitialised", "scalar unit", "load(); y.SetValue(0, raw[ok ? 63 : 64]); // <-"
    ),
    "poison_reaches_address": Fault(
        "uninitialised",
        "never written",
        """
        LocalTensor<uint32_t> offsets(TPosition::VECCALC, 512, 64);
        load(); if (ok) Duplicate(offsets, 0u, 64);
        Gather(b, a, offsets, 0, 64); // <-
        """,
    ),
    "output_left_unwritten": Fault(
        "unwritten output",
        "element 56 of the 64 in y",
        "load(); DataCopy(y, a, ok ? 64 : 63); // <-",
        complete_output=True,
    ),
    "read_after_write": Fault(
        "synchronisation",
        "event MTE2_V",
        """
        DataCopy(a, x, 64); // <- earlier
        if (ok) Sync<HardEvent::MTE2_V>();
        Abs(b, a, 64); // <-
        """,
    ),
    "write_after_read": Fault(
        "synchronisation",
        "event MTE3_MTE2",
        """
        load(); DataCopy(y, a, 64); // <- earlier
        if (ok) Sync<HardEvent::MTE3_MTE2>();
        DataCopy(a[56], x, 8); // <-
        """,
    ),
    "flag_set_too_early": Fault(
        "synchronisation",
        "event MTE2_V",
        """
        if (!ok) SetFlag<HardEvent::MTE2_V>(0);
        DataCopy(a, x, 64);
        if (ok) SetFlag<HardEvent::MTE2_V>(0);
        WaitFlag<HardEvent::MTE2_V>(0);
        Abs(b, a, 64); // <-
        """,
    ),
    "flag_for_another_pipe": Fault(
        "synchronisation",
        "event MTE2_MTE3",
        """
        DataCopy(a, x, 64); Sync<HardEvent::MTE2_V>();
        if (ok) Sync<HardEvent::V_MTE3>();  // order passes along a chain of flags
        DataCopy(y, a, 64); // <-
        """,
    ),
    "overlapping_loads": Fault(
        "synchronisation",
        "PipeBarrier<PIPE_MTE2>",
        """
        DataCopy(a, x, 64); if (ok) PipeBarrier<PIPE_MTE2>();
        DataCopy(a[8], x, 8); // <-
        """,
    ),
    "overlapping_stores": Fault(
        "synchronisation",
        "PipeBarrier<PIPE_MTE3>",
        """
        load(); DataCopy(y, a, 8);
        DataCopy(y[ok ? 8 : 7], a, 8); // <-
        """,
    ),
    "reload_of_own_store": Fault(
        "synchronisation",
        "event MTE3_MTE2",
        """
        load(); DataCopy(y, a, 64); if (ok) Sync<HardEvent::MTE3_MTE2>();
        DataCopy(b, y, 64); // <-
        """,
    ),
    "pointers_get_no_auto_sync": Fault(
        "synchronisation",
        "event MTE2_S",
        """
        DataCopy(a, x, 64);
        y.SetValue(0, ok ? a.GetValue(0) : raw[0]); // <-
        """,
    ),
    "update_through_pointer": Fault(
        "synchronisation",
        "event S_V",
        """
        load(); raw[0] += 1; if (ok) Sync<HardEvent::S_V>();
        Abs(b, a, 64); // <-
        """,
    ),
    "c_api_gets_no_auto_sync": Fault(
        "synchronisation",
        "PipeBarrier<PIPE_V>",
        """
        load(); asc_add(raw + 64, raw, raw, 64); if (ok) asc_sync_pipe(PIPE_V);
        asc_add(raw, raw + 64, raw + 64, 64); // <-
        """,
    ),
    "scalar_without_auto_sync": Fault(
        "synchronisation",
        "event V_S",
        """
        Duplicate(a, 1.0f, 64); if (ok) Sync<HardEvent::V_S>();
        a.GetValue(0); // <-
        """,
        auto_sync=False,
    ),
    "in_place_after_read": Fault(
        "synchronisation",
        "PipeBarrier<PIPE_V>",
        """
        load(); Abs(b, a, 64); if (ok) PipeBarrier<PIPE_V>();
        Abs(a, a, 64); // <-
        """,
        auto_sync=False,
    ),
    "wait_without_set": Fault(
        "synchronisation",
        "nothing has set",
        """
        SetFlag<HardEvent::V_MTE2>(1);
        WaitFlag<HardEvent::V_MTE2>(ok); // <-
        """,
    ),
    "set_twice": Fault(
        "synchronisation",
        "still raised",
        """
        SetFlag<HardEvent::V_MTE2>(0); // <- earlier
        SetFlag<HardEvent::V_MTE2>(ok); // <-
        WaitFlag<HardEvent::V_MTE2>(0); WaitFlag<HardEvent::V_MTE2>(ok);
        """,
    ),
    "flag_left_raised": Fault(
        "synchronisation",
        "stays raised",
        """
        SetFlag<HardEvent::V_MTE2>(0); // <-
        if (ok) WaitFlag<HardEvent::V_MTE2>(0);
        """,
    ),
    "different_locks": Fault(
        "synchronisation",
        "event MTE2_V",
        """
        asc_lock(PIPE_MTE2, 1); DataCopy(a, x, 64); asc_unlock(PIPE_MTE2, 1);
        asc_lock(PIPE_V, ok);
        Abs(b, a, 64); // <-
        asc_unlock(PIPE_V, ok);
        """,
        soc="ascend950",
    ),
    "lock_within_a_pipe": Fault(
        "synchronisation",
        "PipeBarrier<PIPE_MTE2>",
        """
        asc_lock(PIPE_MTE2, 1); DataCopy(a, x, 64); asc_unlock(PIPE_MTE2, 1);
        if (ok) { asc_lock(PIPE_V, 1); asc_unlock(PIPE_V, 1); }
        asc_lock(PIPE_MTE2, 1);
        DataCopy(a, x, 64); // <-
        asc_unlock(PIPE_MTE2, 1);
        """,
        soc="ascend950",
    ),
    "nested_lock": Fault(
        "synchronisation",
        "still held",
        """
        Mutex::Lock<PIPE_V>(0);
        Mutex::Lock<PIPE_MTE2>(ok); // <-
        Mutex::Unlock<PIPE_MTE2>(ok); Mutex::Unlock<PIPE_V>(0);
        """,
        soc="ascend950",
    ),
    "lock_left_held": Fault(
        "synchronisation",
        "never unlocked",
        "Mutex::Lock<PIPE_V>(0); // <-\nif (ok) Mutex::Unlock<PIPE_V>(0);",
        soc="ascend950",
    ),
    "scalar_store_not_written_back": Fault(
        "synchronisation",
        "data cache",
        """
        y.SetValue(0, 1.0f); // <- earlier
        if (ok) DataCacheCleanAndInvalid<float, CacheLine::SINGLE_CACHE_LINE>(y);
        DataCopy(a, y, 8); // <-
        """,
    ),
    "stale_scalar_load": Fault(
        "synchronisation",
        "stale",
        """
        y.GetValue(0); load(); DataCopy(y, a, 64); PipeBarrier<PIPE_ALL>();
        if (ok) DataCacheCleanAndInvalid<float, CacheLine::ENTIRE_DATA_CACHE>(y);
        y.GetValue(1); // <-
        """,
    ),
    "instruction_the_chip_lacks": Fault(
        "unsupported",
        "DataCopyPad: this chip does not have",
        "if (!ok) DataCopyPad(a, x, DataCopyExtParams(1, 4, 0, 0, 0), {}); // <-",
        soc="ascend910",
    ),
    "event_id_the_chip_lacks": Fault(
        "unsupported",
        "from 0 to 3",
        "SetFlag<HardEvent::V_MTE2>(4 - ok); // <-\nWaitFlag<HardEvent::V_MTE2>(4 - ok);",
        soc="ascend910",
    ),
    "parameter_out_of_range": Fault(
        "unsupported",
        "blockCount must be from 0 to 4095",
        "DataCopy(a, x, DataCopyParams(4096 - ok, 0, 0, 0)); // <-",
    ),
    "pipe_the_core_lacks": Fault(
        "unsupported", "no M pipe", "if (!ok) PipeBarrier<PIPE_M>(); // <-"
    ),
    "form_the_simulator_lacks": Fault(
        "unimplemented",
        "asc_copy_gm2ub: the simulator implements the strided form only",
        "if (!ok) asc_copy_gm2ub(raw, x_address, 1, 32, 0, 0); // <-",
        soc="ascend950",
    ),
    "division_by_zero": Fault("crash", "division by zero", "y.SetValue(0, choice / ok); // <-"),
    "trap": Fault("crash", "assertion ok == 1", 'ascendc_assert(ok == 1, "text"); // <-'),
    "illegal_instruction": Fault("crash", "crashed", "if (!ok) __builtin_trap(); // <-"),
    "store_to_constant": Fault(
        "crash", "crashed", 'if (!ok) const_cast<volatile char*>("text")[zero] = 1; // <-'
    ),
    "endless_loop": Fault(
        "hang", "step_limit", "for (volatile int i = 0; i < 9; i += ok) {} // <-"
    ),
    "endless_instructions": Fault(
        "hang", "step_limit", "while (!ok) Duplicate(a, 0.0f, 64); // <-"
    ),
}

ORDERED_BY_THE_CHIP = {
    "vector_after_vector": "load(); Abs(b, a, 64); Adds(b, b, 1.0f, 64); store(b);",
    "scalar_between": """
        DataCopy(a, x, 64); a.SetValue(0, a.GetValue(0));
        Abs(b, a, 64); PipeBarrier<PIPE_V>(); Adds(b, b, 1.0f, 64); b(5) += 0.0f;
        DataCopy(y, b, 64);
    """,
    "harmless_poison": """
        DataCopy(a, x[57], 8);  // the last lane lies past x
        PipeBarrier<PIPE_ALL>(); DataCopy(y, a, 8); PipeBarrier<PIPE_ALL>();
        load(); Abs(b, a, 64); PipeBarrier<PIPE_V>(); Adds(b, b, 1.0f, 64); store(b);
    """,
}

KERNEL = Snippets(
    "int ok, int zero, GM_ADDR x_address, GM_ADDR y_address",
    SETUP,
    {name: fault.body for name, fault in FAULTS.items()} | ORDERED_BY_THE_CHIP,
)
X = torch.arange(64.0) - 20


def run_fault(name, mended):
    fault = FAULTS[name]
    y = Output((64,), torch.float32, "y") if fault.complete_output else InOut(torch.zeros(64), "y")
    arguments = [int(mended), 0, Input(X, "x"), y]
    return KERNEL.run(name, arguments, soc=fault.soc, auto_sync=fault.auto_sync, step_limit=10**7)


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_caught_at_its_line_and_its_mending_passes(name):
    fault = FAULTS[name]
    with pytest.raises(KernelError) as caught:
        run_fault(name, mended=False)
    error = caught.value
    assert (error.rule, error.file, error.line) == (fault.rule, "kernel.cpp", KERNEL.line(name))
    assert str(error).startswith(f"kernel.cpp:{error.line}: ")
    assert fault.says in str(error)
    if "// <- earlier" in fault.body:
        assert f"at kernel.cpp:{KERNEL.line(name, 'earlier')} " in f"{error} ".replace("\n", " ")
    run_fault(name, mended=True)


def run_clean(name, **options):
    (y,) = KERNEL.run(name, [1, 0, X, Output((64,), torch.float32)], **options)
    assert torch.equal(y, X.abs() + 1)


@pytest.mark.parametrize(
    ("chip", "auto_sync", "ordered"),
    [
        ("ascend950", False, True),
        ("ascend910b", True, True),
        ("ascend910b", False, False),
        ("ascend910", True, False),
    ],
)
def test_vector_instructions_are_ordered_only_where_the_vendor_says(chip, auto_sync, ordered):
    if ordered:
        run_clean("vector_after_vector", soc=chip, auto_sync=auto_sync)
    else:
        with pytest.raises(KernelError, match="PipeBarrier<PIPE_V>"):
            run_clean("vector_after_vector", soc=chip, auto_sync=auto_sync)


@pytest.mark.parametrize("chip", ["ascend950", "ascend910b", "ascend910"])
@pytest.mark.parametrize("name", ["scalar_between", "harmless_poison"])
def test_sound_kernel_passes(name, chip):
    run_clean(name, soc=chip)


def test_error_survives_pickling():
    with pytest.raises(KernelError) as caught:
        run_fault("set_twice", mended=False)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.rule, copy.line) == (str(caught.value), "synchronisation", copy.line)
    assert copy.line == KERNEL.line("set_twice")

"""Rules that the vendor's pages and library set for single calls, and that differ between chips."""

import pytest
import torch

from ascend3d.sim import CompileError, InOut, KernelError
from tests.sim.kernels import Snippets, run_source

A2, P310, A910, A950 = "ascend910b", "ascend310p", "ascend910", "ascend950"

VECTOR_SETUP = """
    GlobalTensor<int32_t> y;
    y.SetGlobalBuffer((__gm__ int32_t*)address);
    TPipe pipe;
    TBuf<> all;
    pipe.InitBuffer(all, 160 * 1024);
    const auto i = all.Get<int32_t>();
    const auto f = all.Get<float>();
    const auto wide = all.Get<int64_t>();
    uint64_t kept;
    Duplicate(i, 0, 40 * 1024);
    PipeBarrier<PIPE_ALL>();
    auto show = [&] { PipeBarrier<PIPE_ALL>(); DataCopy(y, i, 64); };
"""
VECTOR = Snippets(
    "int n, GM_ADDR address",
    VECTOR_SETUP,
    {
        "gather": "Gather(i[64], i, all.Get<uint32_t>()[20 * 1024], 0, n);",
        "add": "Adds(f, f, 1.0f, n);",
        "offset": "all.GetWithOffset<float>(8, n);",
        "counter": "SetMaskCount(); SetMaskNorm();",
        "masked_int64": "Add(wide, wide, wide, 32, 1, BinaryRepeatParams());",
        "compact": "GatherMask(i[n], i, 1, true, 64, {1, 1, 8, 0}, kept);",
        "to_int64": "Cast(wide, f[512], RoundMode::CAST_FLOOR, 8);",
        "to_int32": """
            Duplicate(f[64], -2.5f, 64); PipeBarrier<PIPE_V>();
            Cast(i, f[64], RoundMode::CAST_FLOOR, 64); show();
        """,
        "mask_after_compaction": """
            GatherMask(i[64], i[128], 1, true, 5, {1, 1, 8, 0}, kept);
            Duplicate<int32_t, false>(i, 7, MASK_PLACEHOLDER, 1, 1, 8); show();
        """,
        "count_beside_mask": """
            SetMaskCount(); SetVectorMask<int32_t, MaskMode::COUNTER>(3);
            Adds<int32_t, false>(i, i, 7, 1);
            SetMaskNorm(); ResetMask(); show();
        """,
        "barrier": "n ? SyncAll<true>() : SyncAll<false>();",
        "pair_flag": "CrossCoreSetFlag<1, PIPE_V>(0); CrossCoreWaitFlag(0);",
    },
)

CUBE_SETUP = """
    GlobalTensor<float> y;
    y.SetGlobalBuffer((__gm__ float*)address);
    LocalTensor<half> l1(TPosition::A1, 0, 4096), a(TPosition::A2, 0, 4096);
    LocalTensor<half> b(TPosition::B2, 0, 4096);
    LocalTensor<float> c(TPosition::CO1, 0, 4096);
    auto drain = [] { PipeBarrier<PIPE_ALL>(); };
    auto show = [&] { drain(); Fixpipe(y, c, FixpipeParamsV220(16, 1, 16, 16)); };
    auto multiply = [&] {
        for (auto to : {a, b}) LoadData(to, l1, LoadData2DParams(0, 1, 1, 0, 0, false, 0));
        drain();
        Mmad(c, a, b, MmadParams(16, 16, 16, 0, false, true)); drain();
    };
    auto square = [&] { Fill<half>(l1, {1, 16, 0, 1}); drain(); multiply(); };
"""
CUBE = Snippets(
    "int n, GM_ADDR address",
    CUBE_SETUP,
    {
        "accumulate": """
            Mmad(c, a, b, MmadParams(16, n, 16, 0, false, true));
            Mmad(c, a, b, MmadParams(16, n, 16, 0, false, false));
        """,
        "accumulate_after_barrier": """
            Mmad(c, a, b, MmadParams(16, 16, 16, 0, false, true)); PipeBarrier<PIPE_M>();
            Mmad(c, a, b, MmadParams(16, 16, 16, 0, false, false));
        """,
        "bias": """
            LocalTensor<float> staged(TPosition::C1, 0, 16), table(TPosition::C2, 0, 16);
            DataCopy(table, staged, n);
        """,
        "own_flag": "TPipe pipe; SetFlag<HardEvent::M_MTE1>(n); WaitFlag<HardEvent::M_MTE1>(n);",
        "fill_l0": "Fill(a, InitConstValueParams<half>(1, 1, 0, 0));",
        "fill_block": "Fill(LocalTensor<half>(TPosition::A1, 0, n), {1, 1, 0, half(0)});",
        "load_floats": """
            LoadData(a.ReinterpretCast<float>(), l1.ReinterpretCast<float>(),
                     LoadData2DParams(0, 1, 1, 0, 0, false, 0));
        """,
        "store": """
            LocalTensor<float> sums(TPosition::CO1, 0, 256);
            Fixpipe(y, sums, FixpipeParamsV220(16, 2, 16, n));
        """,
        "store_fractals": """
            Fill<half>(l1, {1, 32, 0, 1}); drain();
            for (auto to : {a, b}) LoadData(to, l1, LoadData2DParams(0, 2, 1, 0, 0, false, 0));
            drain();
            Mmad(c, a, b, MmadParams(16, 32, 16, 0, false, true)); drain();
            Fixpipe<float, float, CFG_NZ>(y, c, FixpipeParamsV220(32, 1, 16, n));
        """,
        "unfold_bytes": """
            LoadData3DParamsV2<int8_t> map;
            map.l1H = map.l1W = 4, map.mExtension = 16, map.channelSize = map.kExtension = 32;
            LoadData((n ? b : a).ReinterpretCast<int8_t>(), l1.ReinterpretCast<int8_t>(), map);
        """,
        "store_floats_in_l1": """
            Fixpipe(l1.ReinterpretCast<float>(), c, FixpipeParamsV220(16, 1, 16, 16));
        """,
        "store_atomically": """
            square(); show(); drain();
            SetAtomicAdd<float>();
            Fixpipe(y[8], c, FixpipeParamsV220(16, 2, 16, 24));
            DisableDmaAtomic();
        """,
        # As NZ, the rows of sums follow each other and replace all the ones. As ND they would not.
        "store_in_l1": """
            square();
            FixpipeParamsV220 params(16, 16, 16, 32);
            params.quantPre = F322F16;
            Fixpipe(l1, c, params); drain();
            multiply(); show();
        """,
        # Fractal k of L1 holds k + 1, and each sum is 16 times the fractal that is loaded.
        "start_index": """
            for (int k = 0; k < 4; ++k) Fill<half>(l1[256 * k], {1, 16, 0, k + 1});
            drain();
            LoadData(a, l1, LoadData2DParams(1, 1, 3, 0, 0, false, 0));
            LoadData(b, l1, LoadData2DParams(0, 1, 1, 0, 0, false, 0));
            drain();
            Mmad(c, a, b, MmadParams(16, 16, 16, 0, false, true)); show();
        """,
    },
    qualifier="__cube__",
)


def run(name, n, soc):
    kernel, dtype = (VECTOR, torch.int32) if name in VECTOR.names else (CUBE, torch.float32)
    return kernel.run(name, [n, InOut(torch.zeros(64, dtype=dtype))], soc=soc)[0].tolist()


@pytest.mark.parametrize(
    ("name", "refused", "message", "allowed"),
    [
        ("gather", (16384, A2), "count", (16383, A2)),
        ("gather", (16384, P310), "count", (16384, A950)),
        ("add", (0, P310), "zero", (0, A2)),
        ("offset", (16, A2), "multiple of 32", (32, A2)),
        ("counter", (0, A910), "SetMaskCount", (0, P310)),
        ("masked_int64", (0, A950), "form with a count", None),
        ("compact", (8, A2), "overlap", (0, A2)),
        ("to_int64", (0, P310), "does not convert", (0, A2)),
        ("barrier", (0, A2), "both kinds", (1, A2)),
        ("pair_flag", (0, A2), "mixed kernel", None),
        ("accumulate", (144, A2), "PipeBarrier<PIPE_M>", (160, A2)),
        ("accumulate", (16, P310), "PipeBarrier<PIPE_M>", (16, A950)),
        ("bias", (32, A2), "bounds", (16, A2)),
        ("own_flag", (2, A2), "still raised", (3, A2)),
        ("fill_l0", (0, A950), "must be in L1", (0, A2)),
        ("fill_block", (16, P310), "bounds", (256, P310)),
        ("load_floats", (0, P310), "float", (0, A2)),
        ("store", (8, A2), "overlap", None),
        ("unfold_bytes", (1, A2), "into L0B", (0, A2)),
        ("store_floats_in_l1", (0, A2), "float", (0, A950)),
        ("store_fractals", (2, A950), "overlap", (2, A2)),
    ],
)
def test_refusal(name, refused, message, allowed):
    with pytest.raises(KernelError, match=message):
        run(name, *refused)
    if allowed:
        run(name, *allowed)


@pytest.mark.parametrize(
    ("name", "chip", "start"),
    [
        ("to_int32", P310, [-3] * 64),
        ("to_int32", A910, [-3] * 64),
        ("mask_after_compaction", A2, [7, 0, 7, 0]),
        ("count_beside_mask", A2, [7, 7, 7, 0]),
        ("count_beside_mask", A950, [7, 0, 0, 0]),
        ("accumulate_after_barrier", A2, [0]),
        ("store_atomically", A2, [16] * 8 + [32] * 8 + [16] * 8 + [0] * 8 + [16] * 16),
        ("store_in_l1", A2, [4096] * 16),
        ("start_index", A2, [32] * 16),
        ("start_index", A950, [64] * 16),
    ],
)
def test_result(name, chip, start):
    assert run(name, 0, chip)[: len(start)] == start


def run_body(body, soc, qualifier=""):
    head = '#include "kernel_operator.h"\nusing namespace AscendC;\n'
    tensors = "LocalTensor<float> f(TPosition::VECCALC, 0, 64); const GlobalTensor<float> g;"
    text = f"{head}__global__ {qualifier} void kernel() {{\n{tensors}\n{body}\n}}"
    run_source(text, "kernel", [], soc=soc, blocks=2)


@pytest.mark.parametrize(
    ("body", "chip"),
    [
        ("Adds(f, f, 1, 64);", A2),
        ("Duplicate(f, 0, 64);", A950),
        ("Add<float, false>(f, f, f, 64);", A2),
        ("g.SetValue(0, 1.0f);", A2),
        (
            "DataCacheCleanAndInvalid<float, CacheLine::ENTIRE_DATA_CACHE, "
            "DcciDst::CACHELINE_OUT>(g);",
            P310,
        ),
    ],
)
def test_what_the_vendors_headers_refuse_does_not_compile(body, chip):
    with pytest.raises(CompileError, match=":5:"):
        run_body(body, chip)


def test_cores_meet_only_in_a_kernel_of_a_mixed_type():
    run_body("Adds(f, f, 1, 64); SyncAll();", A950, "__mix__(0, 1)")
    with pytest.raises(KernelError, match="KERNEL_TYPE_MIX_AIV_1_0"):
        run_body("SyncAll();", A950, "__vector__")
    with pytest.raises(KernelError, match="KERNEL_TYPE_MIX_AIV_1_0"):
        run_body("KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY); SyncAll();", A2)

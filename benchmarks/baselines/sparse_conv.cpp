// The usual sparse convolution: a gather, a matmul and a scatter for each kernel offset.
// Channels are equal in and out, and a multiple of 16 up to 64.
#include "kernel_operator.h"

using namespace AscendC;

constexpr uint32_t kFractal = 16;
constexpr uint32_t kChunkRows = 512;  // that a vector core holds at once
constexpr uint32_t kTileRows = 128;   // of one Mmad

template <class T>
__aicore__ inline GlobalTensor<T> global(GM_ADDR address) {
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(address));
    return tensor;
}

template <HardEvent event>
__aicore__ inline void order() {
    SetFlag<event>(0);
    WaitFlag<event>(0);
}

// Calls move(rows in UB, their indices in UB, first, count) on this core's share of `total` rows.
template <class Move>
__aicore__ inline void for_each_chunk(GM_ADDR indices, uint32_t total, Move move) {
    const LocalTensor<int32_t> list(TPosition::VECCALC, 0, kChunkRows);
    const LocalTensor<half> rows(TPosition::VECCALC, kChunkRows * sizeof(int32_t), kChunkRows * CHANNELS);
    const uint32_t end = (GetBlockIdx() + 1) * total / GetBlockNum();
    for (uint32_t first = GetBlockIdx() * total / GetBlockNum(); first < end; first += kChunkRows) {
        const uint32_t count = end - first < kChunkRows ? end - first : kChunkRows;
        DataCopyPad(list, global<int32_t>(indices)[first], DataCopyExtParams(1, count * sizeof(int32_t), 0, 0, 0), {});
        move(rows, list, first, count);
        PipeBarrier<PIPE_ALL>();
    }
}

extern "C" __global__ __vector__ void gather(GM_ADDR x, GM_ADDR indices, GM_ADDR packed, uint32_t total) {
    for_each_chunk(indices, total, [&](auto rows, auto list, uint32_t first, uint32_t count) {
        order<HardEvent::MTE2_S>();
        for (uint32_t row = 0; row < count; ++row) {
            DataCopy(rows[row * CHANNELS], global<half>(x)[list.GetValue(row) * CHANNELS], CHANNELS);
        }
        order<HardEvent::MTE2_MTE3>();
        DataCopy(global<half>(packed)[first * CHANNELS], rows, count * CHANNELS);
    });
}

extern "C" __global__ __vector__ void scatter(GM_ADDR packed, GM_ADDR indices, GM_ADDR y, uint32_t total) {
    SetAtomicAdd<half>();
    for_each_chunk(indices, total, [&](auto rows, auto list, uint32_t first, uint32_t count) {
        DataCopy(rows, global<half>(packed)[first * CHANNELS], count * CHANNELS);
        order<HardEvent::MTE2_S>();
        for (uint32_t row = 0; row < count; ++row) {
            DataCopy(global<half>(y)[list.GetValue(row) * CHANNELS], rows[row * CHANNELS], CHANNELS);
        }
    });
    SetAtomicNone();
}

// c = a w^T. Eight tiles have buffers of their own, so that all their loads are in flight at once.
extern "C" __global__ __cube__ void matmul(GM_ADDR a, GM_ADDR w, GM_ADDR c, uint32_t total) {
    constexpr uint32_t kTile = kTileRows * CHANNELS, kSlots = 8, kTall = kTileRows / kFractal;
    constexpr uint32_t kWide = CHANNELS / kFractal;
    const LocalTensor<half> inputs(TPosition::A1, 0, kSlots * kTile), left(TPosition::A2, 0, 2 * kTile);
    const LocalTensor<half> weight(TPosition::B1, kSlots * kTile * sizeof(half), CHANNELS * CHANNELS);
    const LocalTensor<half> right(TPosition::B2, 0, CHANNELS * CHANNELS);
    const LocalTensor<float> sums(TPosition::CO1, 0, kSlots * kTile);
    const uint32_t end = (GetBlockIdx() + 1) * total / GetBlockNum();

    DataCopy(weight, global<half>(w), Nd2NzParams(1, CHANNELS, CHANNELS, 0, CHANNELS, CHANNELS, 1, 0));
    order<HardEvent::MTE2_MTE1>();
    LoadData(right, weight, LoadData2DParamsV2(0, 0, kWide, kWide, kWide, kWide, false, 0));
    SetFlag<HardEvent::M_MTE1>(0);
    SetFlag<HardEvent::M_MTE1>(1);
    uint32_t slot = 0;
    for (uint32_t first = GetBlockIdx() * total / GetBlockNum(); first < end; first += kTileRows) {
        const uint32_t rows = end - first < kTileRows ? end - first : kTileRows, side = slot % 2;
        DataCopy(inputs[slot * kTile], global<half>(a)[first * CHANNELS],
                 Nd2NzParams(1, rows, CHANNELS, 0, CHANNELS, kTileRows, 1, 0));
        order<HardEvent::MTE2_MTE1>();
        WaitFlag<HardEvent::M_MTE1>(side);
        LoadData(left[side * kTile], inputs[slot * kTile],
                 LoadData2DParamsV2(0, 0, kTall, kWide, kTall, kTall, false, 0));
        order<HardEvent::MTE1_M>();
        Mmad(sums[slot * kTile], left[side * kTile], right, MmadParams(kTileRows, CHANNELS, CHANNELS, 0, false, true));
        SetFlag<HardEvent::M_MTE1>(side);
        order<HardEvent::M_FIX>();
        FixpipeParamsV220 store(CHANNELS, rows, kTileRows, CHANNELS, false);
        store.quantPre = QuantMode_t::F322F16;
        Fixpipe(global<half>(c)[first * CHANNELS], sums[slot * kTile], store);
        slot = (slot + 1) % kSlots;
        if (slot == 0) PipeBarrier<PIPE_ALL>();
    }
    WaitFlag<HardEvent::M_MTE1>(0);
    WaitFlag<HardEvent::M_MTE1>(1);
}

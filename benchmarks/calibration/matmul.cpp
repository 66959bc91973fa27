// One output tile of C = A B^T on each core, over the whole of K: the cases M0 to M4.
#include "kernel_operator.h"

using namespace AscendC;

struct Schedule {
    uint32_t m, n;  // of the tile
    uint32_t k;
    uint32_t tile_rows, tile_columns;  // of the grid of cores
    uint32_t a_steps, b_steps;         // steps of K that one load into L1 holds
    uint32_t l1_slots;                 // for each operand: 1 or 2
    uint32_t unit_flag;
};

constexpr uint32_t kStep = 64, kFractal = 16;
constexpr uint32_t kHalfOfL1 = 256 * 1024, kHalfOfL0 = 32 * 1024;

// An operand's way through L1: chunks of several steps take turns in its slots.
class Feed {
public:
    __aicore__ Feed(GM_ADDR matrix, uint32_t first_row, uint32_t rows, uint32_t steps, const Schedule& plan,
                    TPosition position)
        : rows_(rows),
          width_(steps * kStep),
          k_(plan.k),
          last_slot_(plan.l1_slots - 1),
          event_(position == TPosition::A1 ? 0 : 2),
          l1_(position, position == TPosition::A1 ? 0 : kHalfOfL1, plan.l1_slots * rows * width_) {
        global_.SetGlobalBuffer(reinterpret_cast<__gm__ half*>(matrix) + first_row * plan.k);
    }

    // Loads the next chunk, if there is one and a slot for it.
    __aicore__ void refill() {
        if (loaded_ == k_ || chunks_held_ > last_slot_) return;
        if (loaded_ > last_slot_ * width_) WaitFlag<HardEvent::MTE1_MTE2>(event_ + write_slot_);
        DataCopy(l1_[write_slot_ * rows_ * width_], global_[loaded_],
                 Nd2NzParams(1, rows_, width_, 0, k_, rows_, 1, 0));
        SetFlag<HardEvent::MTE2_MTE1>(event_ + write_slot_);
        loaded_ += width_;
        write_slot_ ^= last_slot_;
        ++chunks_held_;
    }

    __aicore__ LocalTensor<half> acquire_step() {
        if (column_ == 0) WaitFlag<HardEvent::MTE2_MTE1>(event_ + read_slot_);
        return l1_[(read_slot_ * width_ + column_) * rows_];
    }

    __aicore__ void release_step() {
        column_ += kStep;
        if (column_ < width_) return;
        if (loaded_ < k_) SetFlag<HardEvent::MTE1_MTE2>(event_ + read_slot_);
        column_ = 0;
        read_slot_ ^= last_slot_;
        --chunks_held_;
    }

private:
    const uint32_t rows_, width_, k_, last_slot_, event_;
    const LocalTensor<half> l1_;
    GlobalTensor<half> global_;
    uint32_t loaded_ = 0, column_ = 0, chunks_held_ = 0, read_slot_ = 0, write_slot_ = 0;
};

__aicore__ inline void load_step(LocalTensor<half> l0a, LocalTensor<half> a, LocalTensor<half> l0b, LocalTensor<half> b,
                                 uint32_t m, uint32_t n) {
#if __NPU_ARCH__ == 3510
    const uint16_t tall = m / kFractal, wide = n / kFractal;
    LoadData(l0a, a, LoadData2DParamsV2(0, 0, tall, kStep / kFractal, tall, tall, false, 0));
    LoadData(l0b, b, LoadData2DParamsV2(0, 0, wide, kStep / kFractal, wide, wide, false, 0));
#else
    // A 1x1 window over a single row turns NZ into L0A's ZZ in one instruction.
    LoadData3DParamsV2<half> window;
    window.l1H = 1;
    window.l1W = window.mExtension = m;
    window.channelSize = window.kExtension = kStep;
    LoadData(l0a, a, window);
    for (uint32_t at = 0; at < kStep * n; at += kFractal * n) {
        LoadData(l0b[at], b[at], LoadData2DParams(0, n / kFractal, 1, 0, 0, false, 0));
    }
#endif
}

extern "C" __global__ __cube__ void matmul(GM_ADDR a, GM_ADDR b, GM_ADDR c, Schedule plan) {
    const uint32_t row = GetBlockIdx() % plan.tile_rows * plan.m;
    const uint32_t column = GetBlockIdx() / plan.tile_rows * plan.n;
    Feed left(a, row, plan.m, plan.a_steps, plan, TPosition::A1);
    Feed right(b, column, plan.n, plan.b_steps, plan, TPosition::B1);
    const LocalTensor<half> l0a(TPosition::A2, 0, kHalfOfL0), l0b(TPosition::B2, 0, kHalfOfL0);
    const LocalTensor<float> l0c(TPosition::CO1, 0, plan.m * plan.n);
    constexpr uint8_t kUnitFlagKeep = 2, kUnitFlagPass = 3;

    SetFlag<HardEvent::M_MTE1>(0);
    SetFlag<HardEvent::M_MTE1>(1);
    left.refill();
    right.refill();
    for (uint32_t k = 0, side = 0; k < plan.k; k += kStep, side ^= 1) {
        const uint32_t at = side * kHalfOfL0 / sizeof(half);
        WaitFlag<HardEvent::M_MTE1>(side);
        load_step(l0a[at], left.acquire_step(), l0b[at], right.acquire_step(), plan.m, plan.n);
        left.release_step();
        right.release_step();
        SetFlag<HardEvent::MTE1_M>(side);
        WaitFlag<HardEvent::MTE1_M>(side);
        const uint8_t unit_flag = !plan.unit_flag ? 0 : k + kStep < plan.k ? kUnitFlagKeep : kUnitFlagPass;
        Mmad(l0c, l0a[at], l0b[at], MmadParams(plan.m, plan.n, kStep, unit_flag, false, k == 0));
        SetFlag<HardEvent::M_MTE1>(side);
        right.refill();
        left.refill();
    }
    if (!plan.unit_flag) {
        SetFlag<HardEvent::M_FIX>(0);
        WaitFlag<HardEvent::M_FIX>(0);
    }

    const uint32_t pitch = plan.tile_columns * plan.n;
    GlobalTensor<half> tile;
    tile.SetGlobalBuffer(reinterpret_cast<__gm__ half*>(c) + row * pitch + column);
    FixpipeParamsV220 store(plan.n, plan.m, plan.m, pitch, false);
    store.quantPre = QuantMode_t::F322F16;
    store.unitFlag = plan.unit_flag ? kUnitFlagPass : 0;
    Fixpipe(tile, l0c, store);
    WaitFlag<HardEvent::M_MTE1>(0);
    WaitFlag<HardEvent::M_MTE1>(1);
}

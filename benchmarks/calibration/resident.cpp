// Vector work on data that stays in UB: the cases V1, V2 and V4 to V6.
#include "kernel_operator.h"

using namespace AscendC;

constexpr uint64_t kLanes = 64;  // floats in a repeat

__aicore__ inline LocalTensor<float> load(GM_ADDR source, uint32_t at, uint32_t count) {
    GlobalTensor<float> global;
    global.SetGlobalBuffer(reinterpret_cast<__gm__ float*>(source));
    const LocalTensor<float> local(TPosition::VECCALC, at, count);
    DataCopy(local, global, count);
    PipeBarrier<PIPE_ALL>();
    return local;
}

__aicore__ inline void store(GM_ADDR destination, LocalTensor<float> local, uint32_t count) {
    GlobalTensor<float> global;
    global.SetGlobalBuffer(reinterpret_cast<__gm__ float*>(destination));
    PipeBarrier<PIPE_ALL>();
    DataCopy(global, local, count);
}

struct Placement {
    uint32_t x_at, y_at, z_at;  // in UB
    uint32_t x_block_stride, x_repeat_stride;
    uint32_t calls;
};

// Adds 4096 floats again and again, with the operands where `plan` puts them.
extern "C" __global__ __vector__ void repeat_add(GM_ADDR x, GM_ADDR y, GM_ADDR z, Placement plan) {
    constexpr uint32_t kCount = 4096;
    const LocalTensor<float> x_ub = load(x, plan.x_at, kCount), y_ub = load(y, plan.y_at, kCount);
    const LocalTensor<float> z_ub(TPosition::VECCALC, plan.z_at, kCount);
    const BinaryRepeatParams strides(1, plan.x_block_stride, 1, 8, plan.x_repeat_stride, 8);
    for (uint32_t call = 0; call < plan.calls; ++call) {
        Add(z_ub, x_ub, y_ub, kLanes, kCount / kLanes, strides);
    }
    store(z, z_ub, kCount);
}

// Softmax over each row of a 128 x 128 matrix, in seven short calls a row.
extern "C" __global__ __vector__ void softmax(GM_ADDR x, GM_ADDR z) {
    constexpr uint32_t kSide = 128, kCount = kSide * kSide, kBytes = kCount * sizeof(float);
    const LocalTensor<float> rows = load(x, 0, kCount);
    const LocalTensor<float> reduced(TPosition::VECCALC, kBytes, kSide);
    const LocalTensor<float> spread(TPosition::VECCALC, 2 * kBytes, kSide);
    const LocalTensor<float> work(TPosition::VECCALC, 3 * kBytes, kSide);
    for (uint32_t at = 0; at < kCount; at += kSide) {
        const LocalTensor<float> row = rows[at];
        ReduceMax(reduced, row, work, kSide);
        Duplicate(spread, reduced, kSide);
        Sub(row, row, spread, kSide);
        Exp(row, row, kSide);
        ReduceSum(reduced, row, work, kSide);
        Duplicate(spread, reduced, kSide);
        Div(row, row, spread, kSide);
    }
    store(z, rows, kCount);
}

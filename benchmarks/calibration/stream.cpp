// Element-wise kernels that stream tiles through UB: the cases E0 to E6 and V3.
#include "kernel_operator.h"

using namespace AscendC;

struct Stream {
    uint32_t per_core;  // elements
    uint32_t tile;      // elements
    uint32_t buffers;   // sets of x, y and z: 1 or 2
    uint32_t bypass_l2;
    uint32_t x_at[2], y_at[2], z_at[2];  // in UB
};

// Loads, computes on `Unit` and stores each tile. A load waits for the computation that last read
// its buffers, and a computation for its loads and for the store that last read its result.
template <class T, int Inputs, pipe_t Unit, class Compute>
__aicore__ inline void stream(GM_ADDR x, GM_ADDR y, GM_ADDR z, const Stream& plan, Compute compute) {
    constexpr bool kVector = Unit == PIPE_V;
    constexpr HardEvent kLoaded = kVector ? HardEvent::MTE2_V : HardEvent::MTE2_S;
    constexpr HardEvent kConsumed = kVector ? HardEvent::V_MTE2 : HardEvent::S_MTE2;
    constexpr HardEvent kComputed = kVector ? HardEvent::V_MTE3 : HardEvent::S_MTE3;
    constexpr HardEvent kStored = kVector ? HardEvent::MTE3_V : HardEvent::MTE3_S;

    const uint64_t first = GetBlockIdx() * plan.per_core;
    GlobalTensor<T> x_gm, y_gm, z_gm;
    x_gm.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(x) + first);
    y_gm.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(y) + first);
    z_gm.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(z) + first);
    if (plan.bypass_l2) {
        x_gm.SetL2CacheHint(CacheMode::CACHE_MODE_DISABLE);
        y_gm.SetL2CacheHint(CacheMode::CACHE_MODE_DISABLE);
    }
    LocalTensor<T> x_ub[2], y_ub[2], z_ub[2];
    for (uint32_t set = 0; set < plan.buffers; ++set) {
        x_ub[set] = LocalTensor<T>(TPosition::VECCALC, plan.x_at[set], plan.tile);
        y_ub[set] = LocalTensor<T>(TPosition::VECCALC, plan.y_at[set], plan.tile);
        z_ub[set] = LocalTensor<T>(TPosition::VECCALC, plan.z_at[set], plan.tile);
        SetFlag<kConsumed>(set);
        SetFlag<kStored>(set);
    }

    for (uint32_t at = 0, set = 0; at < plan.per_core; at += plan.tile, set ^= plan.buffers - 1) {
        const uint32_t count = plan.per_core - at < plan.tile ? plan.per_core - at : plan.tile;
        WaitFlag<kConsumed>(set);
        DataCopy(x_ub[set], x_gm[at], count);
        if constexpr (Inputs == 2) DataCopy(y_ub[set], y_gm[at], count);
        SetFlag<kLoaded>(set);
        WaitFlag<kLoaded>(set);
        WaitFlag<kStored>(set);
        compute(z_ub[set], x_ub[set], y_ub[set], count);
        SetFlag<kConsumed>(set);
        SetFlag<kComputed>(set);
        WaitFlag<kComputed>(set);
        DataCopy(z_gm[at], z_ub[set], count);
        SetFlag<kStored>(set);
    }

    for (uint32_t set = 0; set < plan.buffers; ++set) {
        WaitFlag<kConsumed>(set);
        WaitFlag<kStored>(set);
    }
}

using Halves = LocalTensor<half>;
using Floats = LocalTensor<float>;

__aicore__ inline void add_vectors(Halves z, Halves x, Halves y, uint32_t count) { Add(z, x, y, count); }

__aicore__ inline void add_elements(Halves z, Halves x, Halves y, uint32_t count) {
    for (uint32_t at = 0; at < count; ++at) {
        z.SetValue(at, half(float(x.GetValue(at)) + float(y.GetValue(at))));
    }
}

// x / (1 + exp(-2 sqrt(2 / pi) (x + 0.044715 x^3)))
__aicore__ inline void gelu_vectors(Floats z, Floats x, Floats, uint32_t count) {
    Mul(z, x, x, count);
    Mul(z, z, x, count);
    Muls(z, z, 0.044715f, count);
    Add(z, x, z, count);
    Muls(z, z, -1.595769f, count);
    Exp(z, z, count);
    Adds(z, z, 1.0f, count);
    Div(z, x, z, count);
}

extern "C" __global__ __vector__ void add(GM_ADDR x, GM_ADDR y, GM_ADDR z, Stream plan) {
    stream<half, 2, PIPE_V>(x, y, z, plan, add_vectors);
}

extern "C" __global__ __vector__ void scalar_add(GM_ADDR x, GM_ADDR y, GM_ADDR z, Stream plan) {
    stream<half, 2, PIPE_S>(x, y, z, plan, add_elements);
}

extern "C" __global__ __vector__ void gelu(GM_ADDR x, GM_ADDR z, Stream plan) {
    stream<float, 1, PIPE_V>(x, x, z, plan, gelu_vectors);
}

// y = 2 * x, tile by tile. Without -DMENDED one synchronisation is missing.
#include "kernel_operator.h"

using namespace AscendC;

constexpr uint32_t TILE = 1024;

template <HardEvent event>
__aicore__ inline void Await() {
    SetFlag<event>(EVENT_ID0);
    WaitFlag<event>(EVENT_ID0);
}

__global__ __vector__ void scale(__gm__ float* x, __gm__ float* y, uint32_t tiles) {
    GlobalTensor<float> xGm, yGm;
    xGm.SetGlobalBuffer(x);
    yGm.SetGlobalBuffer(y);
    LocalMemAllocator<Hardware::UB> allocator;
    LocalTensor<float> tile = allocator.Alloc<float, TILE>();

    for (uint32_t index = GetBlockIdx(); index < tiles; index += GetBlockNum()) {
        DataCopy(tile, xGm[index * TILE], TILE);
        Await<HardEvent::MTE2_V>();
        Muls(tile, tile, 2.0f, TILE);
        Await<HardEvent::V_MTE3>();
        DataCopy(yGm[index * TILE], tile, TILE);
#ifdef MENDED
        // The next load must not overwrite the tile while it is still being stored.
        Await<HardEvent::MTE3_MTE2>();
#endif
    }
}

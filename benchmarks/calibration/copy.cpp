// Reads a matrix tile by tile into one buffer, and does nothing with it: the cases C1 to C11.
#include "kernel_operator.h"

using namespace AscendC;

struct Walk {
    uint32_t rows_per_core, columns;
    uint32_t tile_rows, tile_columns;
    uint32_t strip_columns;  // each strip of columns is read `passes` times before the next
    uint32_t passes;
};

template <class Copy>
__aicore__ inline void walk(GM_ADDR x, const Walk& plan, Copy copy) {
    GlobalTensor<half> matrix;
    matrix.SetGlobalBuffer(reinterpret_cast<__gm__ half*>(x) + GetBlockIdx() * plan.rows_per_core * plan.columns);
    for (uint32_t strip = 0; strip < plan.columns; strip += plan.strip_columns) {
        const uint32_t end = strip + plan.strip_columns;
        for (uint32_t pass = 0; pass < plan.passes; ++pass) {
            for (uint32_t row = 0; row < plan.rows_per_core; row += plan.tile_rows) {
                for (uint32_t column = strip; column < end; column += plan.tile_columns) {
                    const uint32_t rest = end - column;
                    copy(matrix[row * plan.columns + column], rest < plan.tile_columns ? rest : plan.tile_columns);
                    // The measured kernels overwrite their buffer unordered, which the checker refuses.
                    // The calibration disarms these barriers in the record before it is timed.
                    PipeBarrier<PIPE_MTE2>();
                }
            }
        }
    }
}

extern "C" __global__ __vector__ void copy_to_ub(GM_ADDR x, Walk plan) {
    const LocalTensor<half> buffer(TPosition::VECIN, 0, plan.tile_rows * plan.tile_columns);
    walk(x, plan, [&](GlobalTensor<half> tile, uint32_t columns) __aicore__ {
        const DataCopyExtParams shape(plan.tile_rows, columns * sizeof(half), (plan.columns - columns) * sizeof(half),
                                      0, 0);
        DataCopyPad(buffer, tile, shape, DataCopyPadExtParams<half>());
    });
}

extern "C" __global__ __cube__ void copy_to_l1(GM_ADDR x, Walk plan) {
    const LocalTensor<half> buffer(TPosition::A1, 0, plan.tile_rows * plan.tile_columns);
    walk(x, plan, [&](GlobalTensor<half> tile, uint32_t columns) __aicore__ {
        DataCopy(buffer, tile, Nd2NzParams(1, plan.tile_rows, columns, 0, plan.columns, plan.tile_rows, 1, 0));
    });
}

// BallQuery: for each centre, the indices of the first sample_num points inside its shell.
#include "../common/chip.h"
#include "ball_query_tiling_data.h"
#include "kernel_operator.h"
#if ASCEND3D_VECTOR_CORES
#include "direct_scan.h"
#include "filtered_scan.h"
#else
#include "row_scan.h"
#endif

extern "C" __global__ __aicore__ void ascend3d_ball_query(GM_ADDR xyz, GM_ADDR center_xyz, GM_ADDR idx,
                                                          [[maybe_unused]] GM_ADDR workspace, GM_ADDR tiling) {
    using namespace ascend3d::ball_query;
    REGISTER_TILING_DEFAULT(BallQueryTilingData);
    GET_TILING_DATA(tilingData, tiling);
    AscendC::TPipe pipe;
#if ASCEND3D_VECTOR_CORES
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    ascend3d::Arena arena(pipe, Capacities<ascend3d::ARCHITECTURE>::UB_BYTES);
    Schedule schedule = Schedule::FILTERED;
    if (tilingData.breakEven > 0) {
        schedule = DirectScan<DTYPE_XYZ>(arena, xyz, center_xyz, idx, tilingData).Process(tilingData.probes);
        if (schedule == Schedule::DIRECT) return;
        AscendC::PipeBarrier<PIPE_ALL>();
        arena.MoveTo(0);
    }
    FilteredScan<DTYPE_XYZ>(arena, xyz, center_xyz, idx, tilingData).Process(schedule == Schedule::FILTERED);
#else
    RowScan<DTYPE_XYZ>(pipe, xyz, center_xyz, idx, tilingData).Process();
#endif
}

// The baseline for BallQuery: a plain vector scan that stops at sample_num hits. It is the product's own
// schedule for small problems, so whatever makes that faster also strengthens the baseline.
#include "direct_scan.h"

extern "C" __global__ __aicore__ void ball_query_scan(GM_ADDR xyz, GM_ADDR center_xyz, GM_ADDR idx, GM_ADDR tiling) {
    using namespace ascend3d;
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT(BallQueryTilingData);
    GET_TILING_DATA(tilingData, tiling);
    AscendC::TPipe pipe;
    Arena arena(pipe, ball_query::Capacities<ARCHITECTURE>::UB_BYTES);
    ball_query::DirectScan<float>(arena, xyz, center_xyz, idx, tilingData).Process(0);
}

// BallQuery: for each centre, the indices of the first sample_num points inside its shell.
#include "../common/chip.h"
#include "ball_query_tiling_data.h"
#include "kernel_operator.h"

#if ASCEND3D_VECTOR_CORES
#include "filtered_scan.h"
using BallQuery = ascend3d::ball_query::FilteredScan<DTYPE_XYZ>;
#else
#include "plain_scan.h"
using BallQuery = ascend3d::ball_query::PlainScan<DTYPE_XYZ>;
#endif

extern "C" __global__ __aicore__ void ascend3d_ball_query(GM_ADDR xyz, GM_ADDR center_xyz, GM_ADDR idx,
                                                          [[maybe_unused]] GM_ADDR workspace, GM_ADDR tiling) {
#if ASCEND3D_VECTOR_CORES
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
#endif
    REGISTER_TILING_DEFAULT(BallQueryTilingData);
    GET_TILING_DATA(tilingData, tiling);
    AscendC::TPipe pipe;
    BallQuery query(pipe, xyz, center_xyz, idx, tilingData);
    query.Process();
}

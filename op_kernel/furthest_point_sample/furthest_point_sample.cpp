// FurthestPointSample: from point 0 on, each pick is the point farthest from all earlier picks.
#include "../common/chip.h"
#include "furthest_point_sample_tiling_data.h"
#include "kernel_operator.h"
#include "pick_by_pick.h"
#if ASCEND3D_VECTOR_CORES
#include "in_rounds.h"
#endif

extern "C" __global__ __aicore__ void ascend3d_furthest_point_sample(GM_ADDR points_xyz, GM_ADDR idx, GM_ADDR workspace,
                                                                     GM_ADDR tiling) {
    using namespace ascend3d::furthest_point_sample;
#if ASCEND3D_VECTOR_CORES
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
#endif
    REGISTER_TILING_DEFAULT(FurthestPointSampleTilingData);
    GET_TILING_DATA(tilingData, tiling);
    AscendC::TPipe pipe;
    if (TILING_KEY_IS(0)) {
        PickByPick sampler(pipe, points_xyz, idx, AscendC::GetUserWorkspace(workspace), tilingData);
        sampler.Process();
#if ASCEND3D_VECTOR_CORES
    } else if (TILING_KEY_IS(1)) {
        KERNEL_TASK_TYPE(1, KERNEL_TYPE_MIX_AIV_1_0);  // the type that SyncAll needs
        InRounds sampler(pipe, points_xyz, idx, AscendC::GetUserWorkspace(workspace), tilingData);
        sampler.Process();
#endif
    }
}

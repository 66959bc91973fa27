// The baseline for BallQuery: a plain vector scan that stops at sample_num hits, as fast as that design allows.
//
// The queries are dealt evenly. A core loads each tile once for all its centres, double-buffered, and
// drops a centre when its ball is full. A centre costs eight vector calls a tile, on operands placed
// clear of bank conflicts. Loading and output are the product's own, so only the search differs.
#include "hit_test.h"
#include "point_stream.h"
#include "row_writer.h"

namespace ascend3d::ball_query {

class Baseline {
public:
    __aicore__ inline Baseline(AscendC::TPipe& pipe, GM_ADDR xyz, GM_ADDR centres, GM_ADDR indices,
                               const BallQueryTilingData& tiling)
        : tiling_(tiling),
          arena_(pipe, Capacities<ARCHITECTURE>::UB_BYTES),
          indices_(arena_.Take<int32_t>(TILE)),
          bits_(arena_.Take<uint8_t>(TILE / 8)),
          writer_(arena_, indices, tiling),
          loaded_(arena_.Take<float>(GROUP * BLOCK)),
          work_(TakeWork(arena_)),
          stream_(arena_, xyz, tiling.points, TILE),
          centres_(GlobalAt<float>(centres)) {}

    __aicore__ inline void Process() {
        const int64_t queries = int64_t(tiling_.clouds) * tiling_.centres;
        const int64_t end = queries * (AscendC::GetBlockIdx() + 1) / AscendC::GetBlockNum();
        for (int64_t query = queries * AscendC::GetBlockIdx() / AscendC::GetBlockNum(); query < end;) {
            const int32_t first = query % tiling_.centres;
            const int32_t count = Least<int64_t>(Least(GROUP, tiling_.centres - first), end - query);
            Query(query / tiling_.centres, first, count);
            query += count;
        }
    }

private:
    static constexpr int32_t TILE = ARCHITECTURE == 3510 ? 5120 : 3840;
    static constexpr int32_t GROUP = 256;

    // The first plane ends where the A2's second set of banks begins.
    __aicore__ inline static LocalTensor<float> TakeWork(Arena& arena) {
        if (ARCHITECTURE != 3510) arena.MoveTo(Distances::BANK_BYTES - TILE * sizeof(float));
        return arena.Take<float>(AXES * TILE + 2 * REPEAT);
    }

    __aicore__ inline void Query(int32_t cloud, int32_t first, int32_t count) {
        Fence<HardEvent::S_MTE2>();
        LoadRuns(loaded_, centres_[(int64_t(first) * tiling_.clouds + cloud) * AXES], count, AXES,
                 AXES * tiling_.clouds);
        AscendC::SetFlag<HardEvent::MTE2_S>(EVENT_ID0);
        stream_.Open(cloud);
        writer_.Open(cloud);
        if (base_ < 0) FillWithPositions(indices_, TILE), base_ = 0;
        for (int32_t i = 0; i < count; ++i) balls_[i] = {first + i, 0, 0}, open_[i] = i;
        AscendC::WaitFlag<HardEvent::MTE2_S>(EVENT_ID0);

        Tile tile;
        while (count > 0 && stream_.Next(tile)) {
            if (tile.start != base_) AscendC::Adds(indices_, indices_, tile.start - base_, TILE);
            base_ = tile.start;
            int32_t stillOpen = 0;
            for (int32_t i = 0; i < count; ++i) {
                Scan(open_[i], tile);
                if (!writer_.IsFull(balls_[open_[i]])) open_[stillOpen++] = open_[i];
            }
            count = stillOpen;
        }
        stream_.Close();
        writer_.Send();
        for (int32_t i = 0; i < count; ++i) writer_.Pad(balls_[open_[i]]);
    }

    __aicore__ inline void Scan(int32_t ball, const Tile& tile) {
        const int32_t lanes = tile.planes.pitch, odd = lanes / REPEAT % 2;
        const LocalTensor<float> x = work_[TILE - lanes], y = work_[TILE + (1 - odd) * REPEAT];
        const LocalTensor<float> z = y[lanes + odd * REPEAT];
        AscendC::Adds(x, tile.planes[0], -loaded_.GetValue(ball * BLOCK), lanes);
        AscendC::Adds(y, tile.planes[1], -loaded_.GetValue(ball * BLOCK + 1), lanes);
        AscendC::Adds(z, tile.planes[2], -loaded_.GetValue(ball * BLOCK + 2), lanes);
        VectorBarrier();
        AscendC::Mul(x, x, x, AXES * lanes + REPEAT);
        VectorBarrier();
        AscendC::Add(x, x, y, lanes);
        VectorBarrier();
        AscendC::Add(x, x, z, lanes);
        VectorBarrier();
        MarkHits(bits_, x, lanes, tiling_);
        VectorBarrier();
        writer_.Begin(0);
        writer_.Collect(balls_[ball], indices_, bits_, tile.count);
        writer_.Commit();
    }

    const BallQueryTilingData& tiling_;
    Arena arena_;
    LocalTensor<int32_t> indices_;  // from `base_` on
    LocalTensor<uint8_t> bits_;
    RowWriter<TILE> writer_;
    LocalTensor<float> loaded_, work_;
    PointStream<float> stream_;
    GlobalTensor<float> centres_;
    int32_t base_ = -1;
    Ball balls_[GROUP];
    int32_t open_[GROUP];
};

}  // namespace ascend3d::ball_query

extern "C" __global__ __aicore__ void ball_query_scan(GM_ADDR xyz, GM_ADDR center_xyz, GM_ADDR idx, GM_ADDR tiling) {
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT(BallQueryTilingData);
    GET_TILING_DATA(tilingData, tiling);
    AscendC::TPipe pipe;
    ascend3d::ball_query::Baseline baseline(pipe, xyz, center_xyz, idx, tilingData);
    baseline.Process();
}

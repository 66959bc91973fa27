// BallQuery for the 310P and the 910, which lack Sort32 and cannot store less than a block.
//
// Each core takes consecutive rows of the output. For each, the vector unit tests the cloud tile by
// tile, and the scalar unit turns the bits into indices.
#ifndef ASCEND3D_BALL_QUERY_ROW_SCAN_H
#define ASCEND3D_BALL_QUERY_ROW_SCAN_H

#include "../common/index_writer.h"
#include "hit_test.h"
#include "point_stream.h"

namespace ascend3d::ball_query {

template <typename T>
class RowScan {
public:
    __aicore__ inline RowScan(AscendC::TPipe& pipe, GM_ADDR xyz, GM_ADDR centers, GM_ADDR indices,
                              const BallQueryTilingData& tiling)
        : tiling_(tiling),
          arena_(pipe, UB_BYTES),
          stream_(arena_, xyz, tiling.points, TILE),
          writer_(arena_),
          distances_(arena_, TILE),
          bits_(arena_.Take<uint8_t>(TILE / 8)),
          centers_(GlobalAt<T>(centers)),
          indices_(GlobalAt<int32_t>(indices)) {}

    __aicore__ inline void Process() {
        const int64_t rows = int64_t(tiling_.centers) * tiling_.clouds;
        const int64_t first = rows * AscendC::GetBlockIdx() / AscendC::GetBlockNum();
        const int64_t end = rows * (AscendC::GetBlockIdx() + 1) / AscendC::GetBlockNum();
        writer_.Open(indices_[first * tiling_.sampleNum]);
        for (int64_t row = first; row < end; ++row) Query(row);
        writer_.Close();
    }

private:
    static constexpr int32_t TILE = 4096;
    static constexpr int32_t UB_BYTES = 136 * 1024;

    __aicore__ inline void Query(int64_t row) {
        stream_.Open(row % tiling_.clouds);
        Point center;
        for (int32_t axis = 0; axis < AXES; ++axis) {
            center.coordinates[axis] = static_cast<float>(centers_.GetValue(row * AXES + axis));
        }
        found_ = firstHit_ = 0;
        Tile tile;
        while (found_ < tiling_.sampleNum && center.IsFinite() && stream_.Next(tile)) Scan(center, tile);
        stream_.Close();
        for (; found_ < tiling_.sampleNum; ++found_) writer_.Push(firstHit_);
    }

    __aicore__ inline void Scan(const Point& center, const Tile& tile) {
        const int32_t lanes = tile.planes.pitch;
        const LocalTensor<float> distances =
            distances_.Compute(lanes, DifferencesFrom{center, tile.planes, tile.count});
        if (tile.count < lanes) {
            uint64_t tail[2] = {~uint64_t(0) << tile.count % REPEAT, 0};
            AscendC::Duplicate(As<int32_t>(distances[lanes - REPEAT]), INFINITY_BITS, tail, 1, 1, 8);
            VectorBarrier();
        }
        Fence<HardEvent::S_V>();
        MarkHits(bits_, distances, lanes, tiling_);
        Fence<HardEvent::V_S>();
        for (int32_t word = 0; word < lanes / REPEAT; ++word) {
            for (uint64_t hits = As<uint64_t>(bits_).GetValue(word); hits != 0; hits &= hits - 1) {
                const int32_t index = tile.start + word * REPEAT + LowestBit(hits);
                if (found_ == 0) firstHit_ = index;
                writer_.Push(index);
                if (++found_ == tiling_.sampleNum) return;
            }
        }
    }

    const BallQueryTilingData& tiling_;
    Arena arena_;
    PointStream<T> stream_;
    IndexWriter writer_;
    Distances distances_;
    LocalTensor<uint8_t> bits_;
    GlobalTensor<T> centers_;
    GlobalTensor<int32_t> indices_;
    int32_t found_ = 0, firstHit_ = 0;  // of the current row
};

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_ROW_SCAN_H

#ifndef ASCEND3D_BALL_QUERY_ROW_WRITER_H
#define ASCEND3D_BALL_QUERY_ROW_WRITER_H

#include "../common/compaction.h"
#include "ball_query_tiling_data.h"

namespace ascend3d::ball_query {

// How far one centre's row of the output is written.
struct Ball {
    int32_t centre;
    int32_t found;
    int32_t firstHit;
};

// Appends hits to the rows of the output. They go straight to global memory, so a row has any length.
//
// Hits are compacted into a ring (Collect) and handed over in a batch (Commit). They are sent later
// (Send), so that the scalar unit can do that while the vector unit computes the next distances.
template <int32_t MAX_HITS>
class RowWriter {
public:
    __aicore__ inline RowWriter(Arena& arena, GM_ADDR indices, const BallQueryTilingData& tiling)
        : ring_(arena.Take<int32_t>(RING)),
          indices_(GlobalAt<int32_t>(indices)),
          sampleNum_(tiling.sampleNum),
          centrePitch_(int64_t(tiling.clouds) * tiling.sampleNum) {}

    __aicore__ inline void Open(int32_t cloud) { rows_ = indices_[int64_t(cloud) * sampleNum_]; }

    __aicore__ inline bool IsFull(const Ball& ball) const { return ball.found == sampleNum_; }

    // Starts a batch of at most SLAB calls of Collect, whose indices lack `base`.
    __aicore__ inline void Begin(int32_t base) {
        Send();
        base_ = base;
    }

    // Takes the ball's hits among `count` points, at most MAX_HITS.
    __aicore__ inline void Collect(Ball& ball, const LocalTensor<int32_t>& indices, const LocalTensor<uint8_t>& bits,
                                   int32_t count) {
        MakeRoom(count);
        const int32_t hits = Least(Compact(ring_[used_], indices, bits, count), sampleNum_ - ball.found);
        VectorBarrier();
        if (hits == 0) return;
        batch_[batchSize_++] = {&ball, ball.found, used_, hits};
        ball.found += hits;
        used_ += RoundUp(hits, BLOCK);
    }

    __aicore__ inline void Commit() {
        if (batchSize_ == 0) return;
        if (base_ != 0) {
            const int32_t start = batch_[0].position;
            AscendC::Adds(ring_[start], ring_[start], base_, used_ - start);
        }
        AscendC::SetFlag<HardEvent::V_MTE3>(EVENT_ID1);
        AscendC::SetFlag<HardEvent::V_S>(EVENT_ID1);
    }

    // Only after this are the balls' first hits known, and may the balls move.
    __aicore__ inline void Send() {
        if (batchSize_ == 0) return;
        AscendC::WaitFlag<HardEvent::V_MTE3>(EVENT_ID1);
        AscendC::WaitFlag<HardEvent::V_S>(EVENT_ID1);
        for (int32_t i = 0; i < batchSize_; ++i) {
            const Run& run = batch_[i];
            Store(rows_[run.ball->centre * centrePitch_ + run.column], ring_[run.position], run.count);
            if (run.column == 0 && run.count < sampleNum_) run.ball->firstHit = ring_.GetValue(run.position);
        }
        batchSize_ = 0;
    }

    // Fills the rest of the row with its first hit. Call Send first.
    __aicore__ inline void Pad(const Ball& ball) {
        int32_t missing = sampleNum_ - ball.found;
        if (missing == 0) return;
        const int32_t width = Least(missing, MAX_PADDING);
        MakeRoom(width);
        AscendC::Duplicate(ring_[used_], ball.firstHit, width);
        Fence<HardEvent::V_MTE3>();
        for (; missing > 0; missing -= width) {
            Store(rows_[ball.centre * centrePitch_ + (sampleNum_ - missing)], ring_[used_], Least(missing, width));
        }
        used_ += RoundUp(width, BLOCK);
    }

private:
    static constexpr int32_t MAX_PADDING = 1024;
    static constexpr int32_t RING = MAX_HITS + MAX_PADDING;

    struct Run {
        Ball* ball;
        int32_t column;
        int32_t position;  // in the ring
        int32_t count;
    };

    __aicore__ inline void MakeRoom(int32_t count) {
        if (used_ + count <= RING) return;
        Commit();
        Send();
        Fence<HardEvent::MTE3_V>();
        Fence<HardEvent::S_V>();
        used_ = 0;
    }

    LocalTensor<int32_t> ring_;
    GlobalTensor<int32_t> indices_, rows_;
    int32_t sampleNum_;
    int64_t centrePitch_;
    int32_t used_ = 0;
    int32_t base_ = 0;
    int32_t batchSize_ = 0;
    Run batch_[SLAB];
};

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_ROW_WRITER_H

#ifndef ASCEND3D_BALL_QUERY_ROW_WRITER_H
#define ASCEND3D_BALL_QUERY_ROW_WRITER_H

#include "../common/compaction.h"
#include "ball_query_tiling_data.h"

namespace ascend3d::ball_query {

// How far one centre's row of the output is written.
struct Ball {
    static constexpr int32_t PADDED = -1;

    int32_t center;
    int32_t found;
    int32_t padding;  // the first hit, or PADDED once the whole row is written
};

// Appends hits to the rows of the output. They go straight to global memory, so a row has any length.
//
// Hits wait in a ring, a batch at a time. A batch is sent only when the next one begins, so that the
// scalar unit issues the copies while the vector unit computes the next distances.
template <int32_t MAX_HITS>
class RowWriter {
public:
    __aicore__ inline RowWriter(Arena& arena, GM_ADDR indices, const BallQueryTilingData& tiling)
        : ring_(arena.Take<int32_t>(RING)),
          indices_(GlobalAt<int32_t>(indices)),
          sampleNum_(tiling.sampleNum),
          centerPitch_(int64_t(tiling.clouds) * tiling.sampleNum) {}

    __aicore__ inline void Open(int32_t cloud) { rows_ = indices_[int64_t(cloud) * sampleNum_]; }

    __aicore__ inline bool IsFull(const Ball& ball) const { return ball.found == sampleNum_; }

    // A batch is at most SLAB calls of Collect, whose indices lack `base`, or of Take; and then Commit.
    __aicore__ inline void Begin(int32_t base) {
        Send();
        base_ = base;
    }

    // Takes the ball's hits among `count` points, at most MAX_HITS.
    __aicore__ inline void Collect(Ball& ball, const LocalTensor<int32_t>& indices, const LocalTensor<uint8_t>& bits,
                                   int32_t count) {
        if (used_ + count > RING || (ball.padding == Ball::PADDED && ringHasPadding_)) Wrap();
        const int32_t hits = Least(Compact(ring_[used_], indices, bits, count), sampleNum_ - ball.found);
        VectorBarrier();
        if (hits == 0) return;
        batch_[batchSize_++] = {&ball, ball.found, used_, hits};
        ball.found += hits;
        used_ += RoundUp(hits, BLOCK);
    }

    // Room for `count` elements of padded rows, once all earlier copies are done.
    __aicore__ inline const LocalTensor<int32_t>& Reserve(int32_t count) {
        Wrap();
        used_ = count;
        ringHasPadding_ = true;
        return ring_;
    }

    // Takes a padded row with `hits` hits from `position` in that room. A ball's first is written whole.
    // Returns whether the ball is full.
    __aicore__ inline bool Take(Ball& ball, int32_t position, int32_t hits) {
        const int32_t found = ball.found, missing = sampleNum_ - found;
        hits = Least(hits, missing);
        if (found == 0) ball.padding = Ball::PADDED;
        batch_[batchSize_++] = {&ball, found, position, found == 0 ? missing : hits};
        ball.found = found + hits;
        return hits == missing;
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
        const GlobalTensor<int32_t> rows = rows_;
        const LocalTensor<int32_t> ring = ring_;
        const int64_t centerPitch = centerPitch_;
        const int32_t sampleNum = sampleNum_;
        for (const Run *run = batch_, *end = batch_ + batchSize_; run != end; ++run) {
            Store(rows[run->ball->center * centerPitch + run->column], ring[run->position], run->count);
            if (run->count < sampleNum && run->column == 0) run->ball->padding = ring.GetValue(run->position);
        }
        batchSize_ = 0;
    }

    // Fills the rest of a row that is not yet padded with its first hit. Call Send first.
    __aicore__ inline void Pad(const Ball& ball) {
        int32_t missing = sampleNum_ - ball.found;
        if (missing == 0) return;
        const int32_t width = Least(missing, MAX_PADDING);
        if (used_ + width > RING) Wrap();
        AscendC::Duplicate(ring_[used_], ball.padding, width);
        Fence<HardEvent::V_MTE3>();
        for (; missing > 0; missing -= width) {
            Store(rows_[ball.center * centerPitch_ + (sampleNum_ - missing)], ring_[used_], Least(missing, width));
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

    // Waits for all copies. That frees the ring, and lets later hits overwrite padding in the output.
    __aicore__ inline void Wrap() {
        Commit();
        Send();
        Fence<HardEvent::MTE3_V>();
        Fence<HardEvent::S_V>();
        used_ = 0;
        ringHasPadding_ = false;
    }

    LocalTensor<int32_t> ring_;
    GlobalTensor<int32_t> indices_, rows_;
    int32_t sampleNum_;
    int64_t centerPitch_;
    int32_t used_ = 0;
    bool ringHasPadding_ = false;
    int32_t base_ = 0;
    int32_t batchSize_ = 0;
    Run batch_[SLAB];
};

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_ROW_WRITER_H

#ifndef ASCEND3D_BALL_QUERY_GROUP_H
#define ASCEND3D_BALL_QUERY_GROUP_H

#include "../common/compaction.h"
#include "row_writer.h"

namespace ascend3d::ball_query {

struct Box {
    float low[AXES];
    float high[AXES];
};

constexpr uint32_t ALL_AXES = (1 << AXES) - 1;

__aicore__ inline int32_t WidestAxis(const float (&extents)[AXES]) {
    const int32_t wider = extents[1] > extents[0] ? 1 : 0;
    return extents[2] > extents[wider] ? 2 : wider;
}

// Reduces `count` points to their bounding box. `results` holds a block for each repeat of them.
__aicore__ inline Box BoundingBox(const Planes& points, int32_t count, const LocalTensor<float>& results) {
    constexpr auto order = AscendC::ReduceOrder::ORDER_ONLY_VALUE;
    constexpr int32_t HIGH = BLOCK / 2;
    VectorBarrier();
    for (int32_t first = 0; first < count; first += REPEAT) {
        const int32_t lanes = Least(REPEAT, count - first), at = first / REPEAT * BLOCK;
        AscendC::WholeReduceMin(results[at], points.data[first], lanes, AXES, 1, 1, points.pitch / BLOCK, order);
        VectorBarrier();
        AscendC::WholeReduceMax(results[at + HIGH], points.data[first], lanes, AXES, 1, 1, points.pitch / BLOCK, order);
    }
    Fence<HardEvent::V_S>();
    Box box;
    for (int32_t axis = 0; axis < AXES; ++axis) {
        box.low[axis] = results.GetValue(axis);
        box.high[axis] = results.GetValue(HIGH + axis);
        for (int32_t at = BLOCK; at < CeilDiv(count, REPEAT) * BLOCK; at += BLOCK) {
            box.low[axis] = Least(box.low[axis], results.GetValue(at + axis));
            box.high[axis] = Greatest(box.high[axis], results.GetValue(at + HIGH + axis));
        }
    }
    Fence<HardEvent::S_V>();
    return box;
}

// The centres that a core is looking for. None has a NaN coordinate.
struct Group {
    Planes centers;
    int32_t count;
    uint32_t filterAxes;  // a bit for each axis that is worth comparing tiles on
    bool hasBounds;
    Box bounds;
    Ball balls[MAX_GROUP];

    __aicore__ inline explicit Group(Arena& arena) : centers{arena.Take<float>(AXES * MAX_GROUP), MAX_GROUP} {}

    __aicore__ inline int64_t MissingHits(int32_t sampleNum) const {
        int64_t missing = 0;
        for (int32_t i = 0; i < count; ++i) missing += sampleNum - balls[i].found;
        return missing;
    }

    // Drops the balls that have `sampleNum` hits, keeping the order of the others. Uses a bit for each in `bits`.
    __aicore__ inline void DropFull(int32_t sampleNum, const LocalTensor<uint8_t>& bits) {
        Fence<HardEvent::V_S>();
        int32_t kept = 0;
        for (int32_t first = 0; first < count; first += 64) {
            uint64_t word = 0;
            for (int32_t i = first; i < Least(count, first + 64); ++i) {
                if (balls[i].found == sampleNum) continue;
                word |= uint64_t(1) << (i - first);
                balls[kept++] = balls[i];
            }
            As<uint64_t>(bits).SetValue(first / 64, word);
        }
        Fence<HardEvent::S_V>();
        for (int32_t axis = 0; axis < AXES; ++axis) Compact(centers[axis], centers[axis], bits, count);
        count = kept;
        hasBounds = false;
    }
};

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_GROUP_H

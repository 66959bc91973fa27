#ifndef ASCEND3D_BALL_QUERY_HIT_TEST_H
#define ASCEND3D_BALL_QUERY_HIT_TEST_H

#include "../common/distance.h"
#include "ball_query_tiling_data.h"

namespace ascend3d::ball_query {

constexpr int32_t BITS_PER_BLOCK = 8 * BLOCK_BYTES;

// Sets a bit for each of `count` squared distances that is a hit. `count` is a multiple of REPEAT.
// As much again after the distances is used as work memory.
__aicore__ inline void MarkHits(const LocalTensor<uint8_t>& bits, const LocalTensor<float>& distances, int32_t count,
                                const BallQueryTilingData& tiling) {
    const LocalTensor<float> spare = distances[count];
    CompareWith(bits, distances, CMPMODE::LE, tiling.outerSquared, count, spare);
    if (tiling.innerSquared > 0) {
        const LocalTensor<uint8_t> outside = As<uint8_t>(spare[AXES * BLOCK]);
        const LocalTensor<uint8_t> coincident = outside[RoundUp(count, BITS_PER_BLOCK) / 8];
        CompareWith(outside, distances, CMPMODE::GE, tiling.innerSquared, count, spare[BLOCK]);
        CompareWith(coincident, distances, CMPMODE::EQ, 0.0f, count, spare[2 * BLOCK]);
        VectorBarrier();
        AscendC::Or(As<uint16_t>(outside), As<uint16_t>(outside), As<uint16_t>(coincident), count / 16);
        VectorBarrier();
        AscendC::And(As<uint16_t>(bits), As<uint16_t>(bits), As<uint16_t>(outside), count / 16);
    }
}

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_HIT_TEST_H

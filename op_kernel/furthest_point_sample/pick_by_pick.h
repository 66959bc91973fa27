// Sampling with one core a cloud: each pick lowers every distance, and the greatest gives the next pick.
#ifndef ASCEND3D_FURTHEST_POINT_SAMPLE_PICK_BY_PICK_H
#define ASCEND3D_FURTHEST_POINT_SAMPLE_PICK_BY_PICK_H

#include "../common/index_writer.h"
#include "slice.h"

namespace ascend3d::furthest_point_sample {

struct Maximum {
    float value;
    int32_t position;  // the first that has it
};

#if ASCEND3D_FULL_VECTOR_UNIT
// Reducing blocks is seven times as fast as reducing repeats, so that comes first.
__aicore__ inline Maximum FindMaximum(const LocalTensor<float>& values, int32_t count, const LocalTensor<float>& work) {
    const int32_t blocks = count / BLOCK, repeats = CeilDiv(blocks, REPEAT);
    const LocalTensor<float> ofBlocks = work, ofRepeats = work[repeats * REPEAT];
    VectorBarrier();
    if (repeats > 1 && blocks % REPEAT != 0) AscendC::Duplicate(ofBlocks[blocks], 0.0f, REPEAT - blocks % REPEAT);
    AscendC::BlockReduceMax(ofBlocks, values, count / REPEAT, REPEAT, 1, 1, 8);
    VectorBarrier();
    AscendC::WholeReduceMax(ofRepeats, ofBlocks, Least(blocks, REPEAT), repeats, 1, 1, 8);
    Fence<HardEvent::V_S>();
    float greatest = ofRepeats.GetValue(0);
    int32_t best = 0;
    for (int32_t repeat = 1; repeat < repeats; ++repeat) {
        const float value = ofRepeats.GetValue(2 * repeat);
        if (value > greatest) greatest = value, best = repeat;
    }
    int32_t position = (best * REPEAT + As<int32_t>(ofRepeats).GetValue(2 * best + 1)) * BLOCK;
    for (const int32_t last = position + BLOCK - 1; position < last && values.GetValue(position) != greatest;)
        ++position;
    return {greatest, position};
}
#else
// Folds the values into one block, and then looks for the first that equals its greatest.
__aicore__ inline Maximum FindMaximum(const LocalTensor<float>& values, int32_t count, const LocalTensor<float>& work) {
    const LocalTensor<float> block = work[REPEAT], spare = block[BLOCK];
    const LocalTensor<uint8_t> bits = As<uint8_t>(spare[BLOCK]);
    VectorBarrier();
    AscendC::Duplicate(work, 0.0f, REPEAT + BLOCK);
    VectorBarrier();
    AscendC::Max(work, values, work, REPEAT, count / REPEAT, {1, 1, 1, 0, 8, 0});
    VectorBarrier();
    AscendC::Max(block, work, block, BLOCK, REPEAT / BLOCK, {1, 1, 1, 0, 1, 0});
    Fence<HardEvent::V_S>();
    float greatest = 0;
    for (int32_t i = 0; i < BLOCK; ++i) greatest = Greatest(greatest, block.GetValue(i));
    CompareWith(bits, values, CMPMODE::EQ, greatest, count, spare);
    Fence<HardEvent::V_S>();
    for (int32_t word = 0;; ++word) {
        const uint64_t equal = As<uint64_t>(bits).GetValue(word);
        if (equal != 0) return {greatest, word * REPEAT + LowestBit(equal)};
    }
}
#endif

class PickByPick {
public:
    __aicore__ inline PickByPick(AscendC::TPipe& pipe, GM_ADDR points, GM_ADDR indices, GM_ADDR workspace,
                                 const FurthestPointSampleTilingData& tiling)
        : tiling_(tiling),
          arena_(pipe, OWN_BYTES + TILE_PLANES * tiling.tile * sizeof(float)),
          distances_(arena_, DISTANCES),
          writer_(arena_),
          slice_(arena_, points, GlobalAt<float>(workspace), tiling, distances_.Memory()),
          indices_(GlobalAt<int32_t>(indices)) {}

    __aicore__ inline void Process() {
        const int32_t first = tiling_.clouds * AscendC::GetBlockIdx() / AscendC::GetBlockNum();
        const int32_t end = tiling_.clouds * (AscendC::GetBlockIdx() + 1) / AscendC::GetBlockNum();
        writer_.Open(indices_[int64_t(first) * tiling_.picks]);
        for (int32_t cloud = first; cloud < end && tiling_.picks > 0; ++cloud) Sample(cloud);
        writer_.Close();
    }

private:
    static constexpr int32_t OWN_BYTES = 36 * 1024;

    __aicore__ inline void Sample(int32_t cloud) {
        Point pick = slice_.Open(cloud, 0);
        bool lowers = pick.IsFinite();
        writer_.Push(0);
        int32_t picked = 1;
        for (; picked < tiling_.picks; ++picked, lowers = true) {
            const Point previous = pick;
            Maximum farthest{0, 0};
            for (int32_t i = 0; i < tiling_.tiles; ++i) {
                const Planes& tile = slice_.Fetch(i);
                if (lowers) Approach(tile, previous, distances_);
                const Maximum own = FindMaximum(tile[NEAREST], tile.pitch, distances_.Memory());
                if (own.value > farthest.value) {
                    farthest = {own.value, slice_.FirstIndex(i) + own.position};
                    for (int32_t axis = 0; axis < AXES; ++axis)
                        pick.coordinates[axis] = tile[axis].GetValue(own.position);
                }
                Fence<HardEvent::S_V>();
                slice_.PutBack(i);
            }
            if (farthest.value == 0) break;
            writer_.Push(farthest.position);
        }
        // With every distance zero, the first point wins from now on.
        for (; picked < tiling_.picks; ++picked) writer_.Push(0);
    }

    const FurthestPointSampleTilingData& tiling_;
    Arena arena_;
    Distances distances_;
    IndexWriter writer_;
    Slice slice_;
    GlobalTensor<int32_t> indices_;
};

}  // namespace ascend3d::furthest_point_sample

#endif  // ASCEND3D_FURTHEST_POINT_SAMPLE_PICK_BY_PICK_H

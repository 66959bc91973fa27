#ifndef ASCEND3D_BALL_QUERY_ROW_BUILDER_H
#define ASCEND3D_BALL_QUERY_ROW_BUILDER_H

#include "../common/compaction.h"
#include "hit_test.h"

namespace ascend3d::ball_query {

// Turns a matrix of hit bits into padded rows of the output, all at once, for a sample_num of up to REPEAT.
//
// Compacting each row by itself would make the scalar unit wait for each count. Instead every row
// ends in a marker that always hits, and one compaction lists the hits of all rows. The markers'
// positions in that list then say where to gather each row from.
class RowBuilder {
public:
    static constexpr int32_t MAX_WIDTH = 1280;
    static constexpr int32_t MAX_LIST = DISTANCES + REPEAT;

    // `positions` holds 0, 1, 2, ... up to MAX_LIST.
    __aicore__ inline RowBuilder(Arena& arena, const LocalTensor<int32_t>& positions, int32_t sampleNum)
        : positions_(positions),
          ramp_(arena.Take<int32_t>(REPEAT)),
          columns_(arena.Take<int32_t>(MAX_WIDTH + 1)),
          markers_(arena.Take<int32_t>(SLAB)),
          bounds_(arena.Take<int32_t>((SLAB + 1) * BLOCK)),
          rowPitch_(RoundUp(sampleNum, BLOCK)) {}

    __aicore__ inline void Initialise() {
        AscendC::Adds(ramp_, positions_, 1, REPEAT);
        AscendC::Duplicate(bounds_, -1, BLOCK);
    }

    __aicore__ inline int32_t RowPitch() const { return rowPitch_; }

    // Puts the markers after the `width` points, whose indices are `indices` + `base`.
    __aicore__ inline void AddMarkers(const LocalTensor<float>& distances, int32_t rows, int32_t pitch, int32_t width,
                                      const LocalTensor<int32_t>& indices, int32_t base) {
        uint64_t lane[2] = {uint64_t(1) << width % REPEAT, 0};
        if (width < pitch) AscendC::Duplicate(distances[width / REPEAT * REPEAT], 0.0f, lane, rows, 1, pitch / BLOCK);
        columns_.SetValue(width, MARKER);
        Fence<HardEvent::S_V>();
        AscendC::Adds(columns_, indices, base, width);
        VectorBarrier();
    }

    // Writes the list, and overwrites `bits` and twice as much after them.
    __aicore__ inline void List(const LocalTensor<int32_t>& list, const LocalTensor<uint8_t>& bits, int32_t rows,
                                int32_t pitch, int32_t width) {
        LocalTensor<uint32_t> marked = As<uint32_t>(bits);
        uint16_t blocks = pitch / BITS_PER_BLOCK;
        if (width == pitch) {
            // The rows had no room for their markers, so they move a block apart.
            marked = marked[DISTANCES / 32];
            AscendC::Duplicate(marked, 1u, rows * (blocks + 1) * BLOCK);
            VectorBarrier();
            AscendC::DataCopy(marked, As<uint32_t>(bits), AscendC::DataCopyParams(rows, blocks, 0, 1));
            VectorBarrier();
            ++blocks;
        }
        const AscendC::GatherMaskParams eachRow(1, rows, 0, blocks);
        uint64_t length = 0;
        AscendC::GatherMask(list, columns_, marked, true, width + 1, eachRow, length);
        VectorBarrier();
        AscendC::Compares(bits, list, MARKER, CMPMODE::EQ, RoundUp(length, REPEAT));
        VectorBarrier();
        Compact(markers_, positions_, bits, length);
        AscendC::SetFlag<HardEvent::V_S>(EVENT_ID2);
    }

    // Each row of `output` gets its first hits, and then the first one again. `output` and `spare` hold a further block
    // for each row.
    __aicore__ inline void Gather(const LocalTensor<int32_t>& output, const LocalTensor<int32_t>& list,
                                  const LocalTensor<int32_t>& spare, int32_t rows) {
        const uint8_t rowBlocks = rowPitch_ / BLOCK;
        const int32_t cells = rows * rowPitch_;
        VectorBarrier();
        AscendC::Brcb(bounds_[BLOCK], markers_, CeilDiv(rows, BLOCK), {1, 8});
        VectorBarrier();
        // Past its last hit a row reads its marker, which is less than any index.
        AscendC::Add(spare, ramp_, bounds_, rowPitch_, rows, {1, 1, 0, rowBlocks, 0, 1});
        AscendC::Adds(spare[cells], bounds_, 1, rows * BLOCK);
        VectorBarrier();
        AscendC::Min(spare, spare, bounds_[BLOCK], rowPitch_, rows, {1, 1, 0, rowBlocks, rowBlocks, 1});
        VectorBarrier();
        AscendC::Muls(spare, spare, static_cast<int32_t>(sizeof(int32_t)), cells + rows * BLOCK);
        VectorBarrier();
        Pick(output, list, spare, cells + rows * BLOCK);
        VectorBarrier();
        AscendC::Max(output, output, output[cells], rowPitch_, rows, {1, 1, 0, rowBlocks, rowBlocks, 1});
    }

    // Where each row's marker is in the list, for the scalar unit. The row's hits come between it and the one before.
    __aicore__ inline const LocalTensor<int32_t>& Markers() const {
        AscendC::WaitFlag<HardEvent::V_S>(EVENT_ID2);
        return markers_;
    }

private:
    static constexpr int32_t MARKER = -1;

    LocalTensor<int32_t> positions_;
    LocalTensor<int32_t> ramp_;     // 1, 2, 3, ...
    LocalTensor<int32_t> columns_;  // the index of each column's point
    LocalTensor<int32_t> markers_;  // where each row's marker is in the list
    LocalTensor<int32_t> bounds_;   // a block of each of those, after one for the place before the list
    int32_t rowPitch_;
};

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_ROW_BUILDER_H

#ifndef ASCEND3D_BALL_QUERY_BOX_FILTER_H
#define ASCEND3D_BALL_QUERY_BOX_FILTER_H

#include "group.h"
#include "hit_test.h"

namespace ascend3d::ball_query {

// Some of a cloud's points, in index order. Point i has the index indices[i] + base.
struct Points {
    Planes planes;
    LocalTensor<int32_t> indices;
    int32_t base;
    int32_t count;
    bool isTile;  // indices[i] is i

    // `start` is a multiple of BLOCK.
    __aicore__ inline Points Slice(int32_t start, int32_t width) const {
        const Planes later{planes.data[start], planes.pitch};
        return isTile ? Points{later, indices, base + start, width, true}
                      : Points{later, indices[start], base, width, false};
    }
};

// Room for points that passed a filter.
struct PointBuffer : Points {
    __aicore__ inline PointBuffer(Arena& arena, int32_t capacity)
        : Points{{arena.Take<float>(AXES * capacity), capacity}, arena.Take<int32_t>(capacity), 0, 0, false} {}

    __aicore__ inline int32_t Room() const { return planes.pitch - count; }
};

// Narrows points to those that can be a hit for a centre within a box, and keeps their order.
class BoxFilter {
public:
    // `positions` holds 0, 1, 2, ...; `bits` has room for six bits a point, and `kept` for a position each.
    __aicore__ inline BoxFilter(const LocalTensor<int32_t>& positions, const LocalTensor<uint8_t>& bits,
                                const LocalTensor<int32_t>& kept, float reach)
        : positions_(positions), bits_(bits), kept_(kept), reach_(reach) {}

    // Counts the points within reach of `box` along the `axes`, given as bits. Rounding cannot lose
    // a hit: a coordinate above the exact bound is not below the rounded one.
    __aicore__ inline int32_t Count(const Points& points, const Box& box, uint32_t axes) {
        const int32_t lanes = RoundUp(points.count, REPEAT), words = RoundUp(lanes, BITS_PER_BLOCK) / 16;
        const int32_t half = AscendC::GetBitCount<1>(axes) * words;
        const LocalTensor<uint16_t> inside = As<uint16_t>(bits_), below = inside[half];
        const float reach = reach_;
        VectorBarrier();
        for (int32_t at = 0; axes != 0; axes &= axes - 1, at += words) {
            const int32_t axis = LowestBit(axes);
            const LocalTensor<float> coordinates = points.planes[axis];
            AscendC::Compares(As<uint8_t>(inside[at]), coordinates, box.low[axis] - reach, CMPMODE::GE, lanes);
            AscendC::Compares(As<uint8_t>(below[at]), coordinates, box.high[axis] + reach, CMPMODE::LE, lanes);
        }
        for (int32_t at = half; at > 0; at -= words) {
            VectorBarrier();
            AscendC::And(inside, inside, inside[at], at == half ? half : words);
        }
        VectorBarrier();
        return count_ = Compact(kept_, positions_, bits_, points.count);
    }

    // Appends the points that Count found, and NaN up to the next block.
    __aicore__ inline void Append(PointBuffer& to, const Points& points) {
        const int32_t at = to.count;
        VectorBarrier();
        if (points.isTile) AscendC::Adds(to.indices[at], kept_, points.base, count_);
        if (count_ * GATHER_CYCLES < points.count * GATHER_MASK_CYCLES + 16 * REPEAT) {
            VectorBarrier();
            AscendC::Muls(kept_, kept_, static_cast<int32_t>(sizeof(float)), count_);
            VectorBarrier();
            for (int32_t axis = 0; axis < AXES; ++axis) Pick(to.planes[axis][at], points.planes[axis], kept_, count_);
            if (!points.isTile) Pick(to.indices[at], points.indices, kept_, count_);
        } else {
            for (int32_t axis = 0; axis < AXES; ++axis)
                Compact(to.planes[axis][at], points.planes[axis], bits_, points.count);
            if (!points.isTile) Compact(to.indices[at], points.indices, bits_, points.count);
        }
        to.count += count_;
    }

    // Lets the buffer take more points, which must start on a block, by filling up with points that never hit.
    __aicore__ inline static void Align(PointBuffer& buffer) {
        if (buffer.count % BLOCK == 0) return;
        const uint64_t gap = uint8_t(0xFF << buffer.count % BLOCK);
        uint64_t gaps[2] = {gap | gap << BLOCK | gap << 2 * BLOCK, 0};
        buffer.count = RoundUp(buffer.count, BLOCK);
        VectorBarrier();
        AscendC::Duplicate(As<int32_t>(buffer.planes.data[buffer.count - BLOCK]), NAN_BITS, gaps, 1,
                           buffer.planes.pitch / BLOCK, 0);
    }

private:
    LocalTensor<int32_t> positions_;
    LocalTensor<uint8_t> bits_;
    LocalTensor<int32_t> kept_;
    float reach_;
    int32_t count_ = 0;
};

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_BOX_FILTER_H

#ifndef ASCEND3D_BALL_QUERY_SLAB_SCANNER_H
#define ASCEND3D_BALL_QUERY_SLAB_SCANNER_H

#include "box_filter.h"

namespace ascend3d::ball_query {

// Tests points against a slab: up to SLAB consecutive centres of a group. Starting a vector instruction
// costs as much as running it on a thousand points, so the distances form a matrix with a row for each
// centre, and most instructions take all of it.
template <int32_t DISTANCES, typename Writer>
class SlabScanner {
public:
    // `distances` holds 2 * DISTANCES floats, `bits` a bit for each distance and `broadcast` a block for
    // each coordinate of a slab.
    __aicore__ inline SlabScanner(const BallQueryTilingData& tiling, Group& group, Writer& writer,
                                  const LocalTensor<float>& distances, const LocalTensor<uint8_t>& bits,
                                  const LocalTensor<float>& broadcast)
        : tiling_(tiling),
          group_(group),
          writer_(writer),
          distances_(distances),
          bits_(bits),
          broadcast_{broadcast, SLAB * BLOCK} {}

    // Returns how many of the balls became full.
    __aicore__ inline int32_t Scan(int32_t first, int32_t count, const Points& points) {
        first_ = first;
        open_ = count;
        for (int32_t i = 0; i < count; ++i) members_[i] = i;
        bool isBroadcast = false;
        for (int32_t start = 0; start < points.count && open_ > 0; start += width_) {
            const Planes planes{points.planes.data[start], points.planes.pitch};
            width_ = Width(open_, points.count - start);
            // An axis takes an instruction for each column of REPEAT points, or for each open ball.
            const bool byColumn = CeilDiv(width_, REPEAT) + 1 < open_;
            if (byColumn) width_ = Width(count, points.count - start);
            pitch_ = open_ == 1 ? RoundUp(width_, REPEAT) : RoundUp(width_, BITS_PER_BLOCK);
            const int32_t cells = (byColumn ? count : open_) * pitch_;
            if (byColumn) {
                if (!isBroadcast) Broadcast(count);
                isBroadcast = true;
                SumSquares(distances_, cells, ByColumn{*this, planes, count});
            } else {
                SumSquares(distances_, cells, ByRow{*this, planes});
            }
            MarkHits(bits_, distances_, cells, tiling_);
            Collect(points.indices[start], points.base, byColumn);
        }
        return count - open_;
    }

private:
    struct ByColumn {
        const SlabScanner& scanner;
        const Planes& points;
        int32_t rows;

        __aicore__ inline void operator()(int32_t axis, const LocalTensor<float>& to) const {
            const AscendC::BinaryRepeatParams strides(1, 1, 0, scanner.pitch_ / BLOCK, 0, 1);
            const LocalTensor<float> coordinates = points[axis], centres = scanner.broadcast_[axis];
            for (int32_t at = 0; at < scanner.width_; at += REPEAT) {
                AscendC::Sub(to[at], coordinates[at], centres, REPEAT, rows, strides);
            }
        }
    };

    struct ByRow {
        const SlabScanner& scanner;
        const Planes& points;

        __aicore__ inline void operator()(int32_t axis, const LocalTensor<float>& to) const {
            const LocalTensor<float> centres = scanner.group_.centres[axis];
            for (int32_t row = 0; row < scanner.open_; ++row) {
                const float centre = centres.GetValue(scanner.first_ + scanner.members_[row]);
                AscendC::Adds(to[row * scanner.pitch_], points[axis], -centre, scanner.width_);
            }
        }
    };

    // Each row's bits start on a block.
    __aicore__ inline static int32_t Width(int32_t rows, int32_t left) {
        return Least(left, DISTANCES / BITS_PER_BLOCK / rows * BITS_PER_BLOCK);
    }

    __aicore__ inline void Broadcast(int32_t count) {
        for (int32_t axis = 0; axis < AXES; ++axis) {
            AscendC::Brcb(broadcast_[axis], group_.centres[axis][first_], CeilDiv(count, BLOCK), {1, 8});
        }
    }

    __aicore__ inline void Collect(const LocalTensor<int32_t>& indices, int32_t base, bool byColumn) {
        VectorBarrier();
        writer_.Begin(base);
        int32_t stillOpen = 0;
        for (int32_t i = 0; i < open_; ++i) {
            const int32_t member = members_[i];
            Ball& ball = group_.balls[first_ + member];
            writer_.Collect(ball, indices, bits_[(byColumn ? member : i) * (pitch_ / 8)], width_);
            if (!writer_.IsFull(ball)) members_[stillOpen++] = member;
        }
        open_ = stillOpen;
        writer_.Commit();
    }

    const BallQueryTilingData& tiling_;
    Group& group_;
    Writer& writer_;
    LocalTensor<float> distances_;
    LocalTensor<uint8_t> bits_;
    Planes broadcast_;
    int32_t first_ = 0;
    int32_t open_ = 0;               // balls of the slab that need more hits
    int32_t members_[SLAB];          // their places in it
    int32_t width_ = 0, pitch_ = 0;  // of the matrix
};

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_SLAB_SCANNER_H

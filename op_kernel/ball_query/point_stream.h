#ifndef ASCEND3D_BALL_QUERY_POINT_STREAM_H
#define ASCEND3D_BALL_QUERY_POINT_STREAM_H

#include "../common/chip.h"
#include "ball_query_tiling_data.h"

namespace ascend3d::ball_query {

// Consecutive points of a cloud as float planes. Lanes past `count` hold anything.
struct Tile {
    Planes planes;
    int32_t start;
    int32_t count;
};

// Walks through a cloud tile by tile, loading the next one while the current one is in use.
template <typename T, int32_t TILE>
class PointStream {
public:
    // The second half of its memory, which it takes last, is untouched from Close until the first Next.
    __aicore__ inline PointStream(Arena& arena, GM_ADDR xyz, int32_t points)
        : xyz_(GlobalAt<T>(xyz)), memory_(arena.Take<float>(2 * AXES * TILE)), points_(points) {}

    __aicore__ inline void Open(int32_t cloud) {
        cloud_ = xyz_[int64_t(cloud) * AXES * points_];
        start_ = 0;
        slot_ = 0;
        Request(FIRST_TILE);
    }

    // The tile is valid until the next call.
    __aicore__ inline bool Next(Tile& tile) {
        if (count_ == 0) return false;
        AscendC::WaitFlag<HardEvent::MTE2_V>(EVENT_ID1);
        const LocalTensor<T> loaded = Slot();
        tile = {{As<float>(loaded), RoundUp(count_, REPEAT)}, start_, count_};
        start_ += count_;
        slot_ ^= 1;
        Request(TILE);
        if constexpr (sizeof(T) != sizeof(float)) {
            tile.planes.data = memory_[AXES * TILE];
            VectorBarrier();
            AscendC::Cast(tile.planes.data, loaded, AscendC::RoundMode::CAST_NONE, AXES * tile.planes.pitch);
            VectorBarrier();
        }
        return true;
    }

    __aicore__ inline bool IsExhausted() const { return count_ == 0; }

    __aicore__ inline void Close() {
        if (count_ > 0) AscendC::WaitFlag<HardEvent::MTE2_V>(EVENT_ID1);
    }

private:
    __aicore__ inline LocalTensor<T> Slot() const { return As<T>(memory_)[slot_ * AXES * TILE]; }

    __aicore__ inline void Request(int32_t most) {
        count_ = Least(most, points_ - start_);
        if (count_ == 0) return;
        Fence<HardEvent::V_MTE2>();
        for (int32_t axis = 0; axis < AXES; ++axis) {
            Load(Slot()[axis * RoundUp(count_, REPEAT)], cloud_[int64_t(axis) * points_ + start_], count_);
        }
        AscendC::SetFlag<HardEvent::MTE2_V>(EVENT_ID1);
    }

    GlobalTensor<T> xyz_, cloud_;
    LocalTensor<float> memory_;  // two slots of floats, or two of halves and then the widened tile
    int32_t points_;
    int32_t start_ = 0, count_ = 0, slot_ = 0;  // of the tile on its way
};

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_POINT_STREAM_H

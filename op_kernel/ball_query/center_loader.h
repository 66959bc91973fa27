#ifndef ASCEND3D_BALL_QUERY_CENTER_LOADER_H
#define ASCEND3D_BALL_QUERY_CENTER_LOADER_H

#include "../common/compaction.h"
#include "ball_query_tiling_data.h"

namespace ascend3d::ball_query {

// The planes of a chunk, after x, y and z.
constexpr int32_t NUMBER_PLANE = 3;  // each centre's number, or BALLAST
constexpr int32_t SPARE_PLANE = 4;
constexpr int32_t BALLAST = -1;

// Brings a chunk of one cloud's centres from (M, B, 3) into planes of floats, behind the ballast.
template <typename T>
class CenterLoader {
public:
    // `positions` holds 0, 1, 2, ...
    __aicore__ inline CenterLoader(Arena& arena, GM_ADDR xyz, GM_ADDR centers, const BallQueryTilingData& tiling,
                                   const LocalTensor<int32_t>& positions)
        : tiling_(tiling),
          xyz_(GlobalAt<T>(xyz)),
          centers_(GlobalAt<T>(centers)),
          positions_(positions),
          loadedPitch_(tiling.loadsAllClouds ? AXES * tiling.clouds : BLOCK_BYTES / sizeof(T)) {
        planes_.pitch = tiling.ballast + RoundUp(tiling.chunkCenters, REPEAT);
        planes_.data = arena.Take<float>(CHUNK_PLANES * planes_.pitch);
        loaded_ = arena.Take<T>(Greatest<uint32_t>(tiling.pieceCenters * loadedPitch_, SORT_BYTES / sizeof(T)));
    }

    // Starts loading; Unpack finishes.
    __aicore__ inline void Request(int32_t cloud, int32_t chunk) {
        cloud_ = cloud;
        first_ = chunk * tiling_.chunkCenters;
        count_ = Least<int32_t>(tiling_.chunkCenters, tiling_.centers - first_);
        RequestPiece(0);

        if (tiling_.ballast > 0) RequestBallast();
        AscendC::SetFlag<HardEvent::MTE2_V>(EVENT_ID0);
    }

    __aicore__ inline int32_t Count() const { return count_; }

    __aicore__ inline const Planes& Unpack() {
        const int32_t ballast = tiling_.ballast;
        const LocalTensor<int32_t> numbers = As<int32_t>(planes_[NUMBER_PLANE]),
                                   offsets = As<int32_t>(planes_[SPARE_PLANE]);
        AscendC::WaitFlag<HardEvent::MTE2_V>(EVENT_ID0);
        if constexpr (IS_HALF) {
            for (int32_t axis = 0; axis < AXES && ballast > 0; ++axis)
                Widen(planes_[axis], LoadedBallast(axis), ballast);
        }
        AscendC::Muls(offsets, positions_, static_cast<int32_t>(loadedPitch_ * sizeof(T)), tiling_.pieceCenters);
        VectorBarrier();
        for (int32_t start = 0; start < count_; start += tiling_.pieceCenters) {
            if (start > 0) {
                RequestPiece(start);
                AscendC::SetFlag<HardEvent::MTE2_V>(EVENT_ID0);
                AscendC::WaitFlag<HardEvent::MTE2_V>(EVENT_ID0);
            }
            const int32_t count = Least<int32_t>(tiling_.pieceCenters, count_ - start);
            for (int32_t axis = 0; axis < AXES; ++axis) {
                const LocalTensor<float> to = planes_[axis][ballast + start];
                Pick(IS_HALF ? As<T>(numbers) : As<T>(to), loaded_, offsets, count, axis);
                if constexpr (IS_HALF) {
                    VectorBarrier();
                    Widen(to, As<T>(numbers), count);
                }
            }
        }
        if (ballast > 0) AscendC::Duplicate(numbers, BALLAST, ballast);
        AscendC::Adds(numbers[ballast], positions_, first_, count_);
        VectorBarrier();
        return planes_;
    }

    // SORT_BYTES that are free once the chunk is unpacked.
    __aicore__ inline LocalTensor<float> Leftover() const { return As<float>(loaded_); }

private:
    static constexpr bool IS_HALF = sizeof(T) != sizeof(float);
    static constexpr int32_t BALLAST_RUN = 16;  // consecutive points

    __aicore__ inline void RequestPiece(int32_t start) {
        const int32_t count = Least<int32_t>(tiling_.pieceCenters, count_ - start);
        const GlobalTensor<T> from = centers_[(int64_t(first_ + start) * tiling_.clouds + cloud_) * AXES];
        Fence<HardEvent::V_MTE2>();
        if (tiling_.loadsAllClouds) return Load(loaded_, from, (count - 1) * loadedPitch_ + AXES);
        LoadRuns(loaded_, from, count, AXES, uint32_t(AXES) * tiling_.clouds);
    }

    __aicore__ inline void RequestBallast() {
        const int32_t runs = tiling_.ballast / BALLAST_RUN;
        for (int32_t axis = 0; axis < AXES; ++axis) {
            const GlobalTensor<T> from = xyz_[(int64_t(cloud_) * AXES + axis) * tiling_.points];
            LoadRuns(LoadedBallast(axis), from, runs, BALLAST_RUN, tiling_.points / runs);
        }
    }

    // Halves wait in the two planes after the coordinates.
    __aicore__ inline LocalTensor<T> LoadedBallast(int32_t axis) const {
        return As<T>(planes_[IS_HALF ? NUMBER_PLANE : 0])[axis * planes_.pitch];
    }

    __aicore__ inline static void Widen(const LocalTensor<float>& to, const LocalTensor<T>& from, int32_t count) {
        AscendC::Cast(to, from, AscendC::RoundMode::CAST_NONE, count);
        VectorBarrier();
    }

    const BallQueryTilingData& tiling_;
    GlobalTensor<T> xyz_, centers_;
    LocalTensor<int32_t> positions_;
    Planes planes_;
    LocalTensor<T> loaded_;  // a piece of the chunk
    int32_t loadedPitch_;    // elements from one centre to the next there
    int32_t cloud_ = 0, first_ = 0, count_ = 0;
};

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_CENTER_LOADER_H

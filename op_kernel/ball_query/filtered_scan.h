// BallQuery for the chips with vector cores.
//
// A core takes a group of nearby centres and streams the cloud once for all of them. It collects the
// candidates, the points near the group's box, and narrows them again for each slab of the group.
// Only what is left has its distances computed. Every step keeps the points in index order, so a
// ball is done as soon as it is full, and the box shrinks to the balls that are not.
#ifndef ASCEND3D_BALL_QUERY_FILTERED_SCAN_H
#define ASCEND3D_BALL_QUERY_FILTERED_SCAN_H

#include "group_finder.h"
#include "point_stream.h"
#include "slab_scanner.h"

namespace ascend3d::ball_query {

template <typename T>
class FilteredScan {
public:
    __aicore__ inline FilteredScan(AscendC::TPipe& pipe, GM_ADDR xyz, GM_ADDR centres, GM_ADDR indices,
                                   const BallQueryTilingData& tiling)
        : tiling_(tiling),
          arena_(pipe, Sizes::UB_BYTES),
          positions_(arena_.Take<int32_t>(TILE)),
          bits_(arena_.Take<uint8_t>(2 * AXES * TILE / 8)),
          broadcast_(arena_.Take<float>(AXES * SLAB * BLOCK)),
          group_(arena_),
          writer_(arena_, indices, tiling),
          stream_(arena_, xyz, tiling.points),
          distances_(arena_.Take<float>(2 * Sizes::DISTANCES)),
          candidates_(arena_, Sizes::CANDIDATES),
          slabCandidates_(arena_, Sizes::SLAB_CANDIDATES),
          finder_(Shared(), centres, tiling, positions_, bits_, writer_),
          filter_(positions_, bits_, As<int32_t>(distances_), tiling.reach),
          scanner_(tiling, group_, writer_, distances_, bits_, broadcast_) {}

    __aicore__ inline void Process() {
        const int64_t groups = int64_t(tiling_.clouds) * tiling_.chunks * tiling_.parts;
        for (int64_t group = AscendC::GetBlockIdx(); group < groups; group += AscendC::GetBlockNum()) {
            const int64_t chunk = group / tiling_.parts;
            const int32_t cloud = chunk / tiling_.chunks;
            finder_.Request(cloud, chunk % tiling_.chunks);
            stream_.Open(cloud);
            writer_.Open(cloud);
            if (group == AscendC::GetBlockIdx()) FillWithPositions(positions_, TILE);
            finder_.Find(group % tiling_.parts, group_);
            Query();
        }
    }

private:
    using Sizes = Capacities<ARCHITECTURE>;
    static constexpr int32_t TILE = Sizes::TILE;
    using Writer = RowWriter<TILE>;

    __aicore__ inline Arena& Shared() {
        arena_.Rewind(arena_.Position() - Sizes::SHARED_BYTES);
        return arena_;
    }

    __aicore__ inline void Query() {
        Tile tile;
        while (group_.count > 0 && stream_.Next(tile)) {
            const Points points{tile.planes, positions_, tile.start, tile.count, true};
            // A few balls may well fill in the first tile, and a filter would only delay them.
            if (tile.start == 0 && group_.count <= SMALL_GROUP) {
                Scan(points, stream_.IsExhausted());
            } else {
                Filter(points);
            }
        }
        stream_.Close();
        ScanCandidates(true);
        writer_.Send();
        for (int32_t i = 0; i < group_.count; ++i) writer_.Pad(group_.balls[i]);
    }

    __aicore__ inline void Filter(const Points& tile) {
        int32_t near = CountNear(tile);
        if (candidates_.count > 0 && !IsWorthKeeping(near, tile, candidates_)) {
            ScanCandidates(false);
            if (group_.count == 0) return;
            near = CountNear(tile);
        }
        if (near == 0) return;
        if (!IsWorthKeeping(near, tile, candidates_)) return Scan(tile, stream_.IsExhausted());
        filter_.Append(candidates_, tile);
        if (stream_.IsExhausted()) return;
        BoxFilter::Align(candidates_);
        // With this many candidates for each missing hit, the balls are likely to fill.
        if (candidates_.count / 2 / group_.count >= tiling_.sampleNum) ScanCandidates(false);
    }

    __aicore__ inline const Box& Bounds() {
        if (!group_.hasBounds) group_.bounds = BoundingBox(group_.centres, group_.count, broadcast_);
        group_.hasBounds = true;
        return group_.bounds;
    }

    __aicore__ inline int32_t CountNear(const Points& tile) { return filter_.Count(tile, Bounds(), 0, AXES); }

    __aicore__ inline static bool IsWorthKeeping(int32_t near, const Points& points, const PointBuffer& buffer) {
        return near <= buffer.Room() && 4 * near <= 3 * points.count;
    }

    __aicore__ inline void ScanCandidates(bool isLast) {
        if (candidates_.count > 0) Scan(candidates_, isLast);
        candidates_.count = 0;
    }

    __aicore__ inline void Scan(const Points& points, bool isLast) {
        int32_t filled = 0;
        for (int32_t first = 0; first < group_.count; first += SLAB) {
            const int32_t count = Least(SLAB, group_.count - first);
            filled += scanner_.Scan(first, count, NarrowForSlab(points, first, count));
        }
        if (filled == 0 || isLast) return;
        writer_.Send();
        if (filled == group_.count) {
            group_.count = 0;
        } else {
            group_.DropFull(tiling_.sampleNum, bits_);
        }
    }

    __aicore__ inline const Points& NarrowForSlab(const Points& points, int32_t first, int32_t count) {
        if (group_.count <= SLAB || points.count <= BITS_PER_BLOCK) return points;
        const int32_t axis = group_.sortedAxis;
        Box slab = Bounds();
        const float whole = slab.high[axis] - slab.low[axis] + 2 * tiling_.reach;
        slab.high[axis] = group_.centres[axis].GetValue(first);
        slab.low[axis] = group_.centres[axis].GetValue(first + count - 1);
        if (slab.high[axis] - slab.low[axis] + 2 * tiling_.reach > 0.8f * whole) return points;

        const int32_t near =
            points.isTile ? filter_.Count(points, slab, 0, AXES) : filter_.Count(points, slab, axis, 1);
        slabCandidates_.count = 0;
        if (!IsWorthKeeping(near, points, slabCandidates_)) return points;
        if (near > 0) filter_.Append(slabCandidates_, points);
        return slabCandidates_;
    }

    const BallQueryTilingData& tiling_;
    Arena arena_;
    LocalTensor<int32_t> positions_;  // 0, 1, 2, ...
    LocalTensor<uint8_t> bits_;
    LocalTensor<float> broadcast_;
    Group group_;
    Writer writer_;
    PointStream<T, TILE> stream_;
    LocalTensor<float> distances_;
    PointBuffer candidates_, slabCandidates_;
    GroupFinder<T, Writer> finder_;
    BoxFilter filter_;
    SlabScanner<Sizes::DISTANCES, Writer> scanner_;
};

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_FILTERED_SCAN_H

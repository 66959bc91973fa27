// BallQuery with a spatial filter, for the chips with vector cores.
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
    __aicore__ inline FilteredScan(Arena& arena, GM_ADDR xyz, GM_ADDR centers, GM_ADDR indices,
                                   const BallQueryTilingData& tiling)
        : tiling_(tiling),
          arena_(arena),
          positions_(arena_.Take<int32_t>(RowBuilder::MAX_LIST)),
          bits_(arena_.Take<uint8_t>(2 * AXES * TILE / 8)),
          broadcast_(arena_.Take<float>(AXES * SLAB * BLOCK)),
          group_(arena_),
          builder_(arena_, positions_, tiling.sampleNum),
          writer_(arena_, indices, tiling),
          distances_(Shared(), DISTANCES),
          candidates_(arena_, tiling.candidates),
          slabCandidates_(arena_, Sizes::SLAB_CANDIDATES),
          stream_(arena_, xyz, tiling.points, tiling.tile),
          loader_(Shared(), xyz, centers, tiling, positions_),
          finder_(tiling, loader_, writer_, positions_, bits_),
          filter_(positions_, bits_, As<int32_t>(distances_.Memory()), tiling.reach),
          scanner_(tiling, group_, builder_, writer_, distances_, bits_, broadcast_) {}

    // Without `cuts`, the centres are dealt by index.
    __aicore__ inline void Process(bool cuts) {
        const int64_t groups = int64_t(tiling_.clouds) * tiling_.chunks * tiling_.parts;
        for (int64_t group = AscendC::GetBlockIdx(); group < groups; group += AscendC::GetBlockNum()) {
            const int64_t chunk = group / tiling_.parts;
            const int32_t cloud = chunk / tiling_.chunks;
            loader_.Request(cloud, chunk % tiling_.chunks);
            stream_.Open(cloud);
            writer_.Open(cloud);
            if (group == AscendC::GetBlockIdx()) {
                FillWithPositions(positions_, RowBuilder::MAX_LIST);
                builder_.Initialise();
            }
            finder_.Find(group % tiling_.parts, cuts, group_);
            Query();
        }
    }

private:
    using Sizes = Capacities<ARCHITECTURE>;
    static constexpr int32_t TILE = Sizes::TILE;
    // Past the buffers that are taken before it. On the A2 it puts the middle of `distances_` between two banks.
    static constexpr int32_t SHARED_START =
        (Sizes::LARGE ? 4096 : 0) + Distances::BANK_BYTES - DISTANCES * sizeof(float);
    using Writer = RowWriter<TILE>;

    // The memory that the search shares with the choice of the centres.
    __aicore__ inline Arena& Shared() {
        arena_.MoveTo(SHARED_START);
        return arena_;
    }

    __aicore__ inline void Query() {
        holdsTile_ = false;
        patience_ = 2;
        missingHits_ = int64_t(group_.count) * tiling_.sampleNum;
        while (const Points* points = NextBatch()) {
            int32_t filled = 0;
            for (int32_t first = 0; first < group_.count; first += SLAB) {
                const int32_t count = Least(SLAB, group_.count - first);
                ScanSlab(*points, first, count);
                filled += count - scanner_.OpenBalls();
            }
            candidates_.count = 0;
            if (filled == group_.count) group_.count = 0;
            if (group_.count == 0 || (stream_.IsExhausted() && !holdsTile_)) break;
            if (filled > 0) {
                writer_.Send();
                group_.DropFull(tiling_.sampleNum, bits_);
            } else {
                patience_ = Least(2 * patience_, TILE);
            }
            missingHits_ = group_.MissingHits(tiling_.sampleNum);
        }
        stream_.Close();
        writer_.Send();
        for (int32_t i = 0; i < group_.count; ++i) {
            if (group_.balls[i].padding != Ball::PADDED) writer_.Pad(group_.balls[i]);
        }
    }

    // Collects candidates until it is time to scan them, or a tile as it is. Returns null at the end of the cloud.
    __aicore__ inline const Points* NextBatch() {
        if (group_.count == 0) return nullptr;
        while (holdsTile_ || NextTile()) {
            holdsTile_ = false;
            // So few points take one step with or without a filter.
            if (tiling_.points <= BITS_PER_BLOCK) return &tile_;
            const int32_t near = filter_.Count(tile_, Bounds(), group_.filterAxes);
            if (near > candidates_.Room() || !IsNarrower(near, tile_)) {
                holdsTile_ = candidates_.count > 0;
                return holdsTile_ ? &candidates_ : &tile_;
            }
            if (near == 0) continue;
            filter_.Append(candidates_, tile_);
            if (stream_.IsExhausted()) break;
            if (candidates_.count >= patience_ * missingHits_) break;
            BoxFilter::Align(candidates_);
        }
        return candidates_.count > 0 ? &candidates_ : nullptr;
    }

    __aicore__ inline bool NextTile() {
        Tile tile;
        if (!stream_.Next(tile)) return false;
        tile_ = {tile.planes, positions_, tile.start, tile.count, true};
        return true;
    }

    __aicore__ inline const Box& Bounds() {
        if (!group_.hasBounds) group_.bounds = BoundingBox(group_.centers, group_.count, broadcast_);
        group_.hasBounds = true;
        return group_.bounds;
    }

    __aicore__ inline static bool IsNarrower(int32_t near, const Points& points) {
        return 4 * near <= 3 * points.count;
    }

    __aicore__ inline void ScanSlab(const Points& points, int32_t first, int32_t count) {
        scanner_.Open(first, count);
        Box slab;
        const uint32_t axes = AxesToNarrow(points, first, count, slab);
        if (axes == 0) return scanner_.Scan(points);
        for (int32_t start = 0, width = points.count; start < points.count && scanner_.OpenBalls() > 0;) {
            const Points piece = points.Slice(start, Least(width, points.count - start));
            const int32_t near = filter_.Count(piece, slab, axes);
            slabCandidates_.count = 0;
            if (!IsNarrower(near, piece)) {
                scanner_.Scan(piece);
            } else if (near > slabCandidates_.Room()) {
                // Large balls keep more than fits, so the points are taken in shorter pieces.
                width = RoundUp(piece.count / CeilDiv(near + near / 8, slabCandidates_.Room()), REPEAT);
                continue;
            } else if (near > 0) {
                filter_.Append(slabCandidates_, piece);
                scanner_.Scan(slabCandidates_);
            }
            start += piece.count;
        }
    }

    // Gives a bit for each axis along which the points are worth narrowing for a slab and, if there is one, its box.
    __aicore__ inline uint32_t AxesToNarrow(const Points& points, int32_t first, int32_t count, Box& slab) {
        if (group_.count <= SLAB || points.count <= BITS_PER_BLOCK) return 0;
        // An axis is worth comparing if the slab's reach along it is much less than the group's.
        const float around = 2 * tiling_.reach;
        const Box& whole = Bounds();
        float extents[AXES];
        for (int32_t axis = 0; axis < AXES; ++axis) extents[axis] = whole.high[axis] - whole.low[axis] + around;
        // Even at best a slab reaches as far as one ball. That must save a step, or filtering only costs time.
        const float share = around / extents[WidestAxis(extents)];
        const int32_t fewest = static_cast<int32_t>(Least(1.0f, share * share) * static_cast<float>(points.count));
        if (CeilDiv(fewest, BITS_PER_BLOCK) == CeilDiv(points.count, BITS_PER_BLOCK)) return 0;
        slab = BoundingBox({group_.centers.data[first], MAX_GROUP}, count, broadcast_);
        uint32_t axes = points.isTile ? ALL_AXES : 0;
        for (int32_t axis = 0; axis < AXES; ++axis) {
            if (slab.high[axis] - slab.low[axis] + around < 0.9f * extents[axis]) axes |= 1 << axis;
        }
        return axes;
    }

    const BallQueryTilingData& tiling_;
    Arena& arena_;
    LocalTensor<int32_t> positions_;  // 0, 1, 2, ...
    LocalTensor<uint8_t> bits_;
    LocalTensor<float> broadcast_;
    Group group_;
    RowBuilder builder_;
    Writer writer_;
    Distances distances_;
    PointBuffer candidates_, slabCandidates_;
    PointStream<T> stream_;
    CenterLoader<T> loader_;
    GroupFinder<CenterLoader<T>, Writer> finder_;
    BoxFilter filter_;
    SlabScanner<Writer> scanner_;
    Points tile_;
    bool holdsTile_ = false;  // `tile_` waits for the candidates before it to be scanned
    // Candidates are scanned once there are this many for each missing hit, in the hope that the balls fill.
    int32_t patience_ = 0;
    int64_t missingHits_ = 0;
};

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_FILTERED_SCAN_H

// BallQuery without a filter, for the chips with vector cores. It is the faster way where a core has few
// centres, or balls fill early.
//
// The queries are dealt evenly. A core loads each tile once for all its centres, and drops a centre when
// its ball is full. A centre costs eight vector calls a tile, on operands placed clear of bank conflicts.
#ifndef ASCEND3D_BALL_QUERY_DIRECT_SCAN_H
#define ASCEND3D_BALL_QUERY_DIRECT_SCAN_H

#include "hit_test.h"
#include "point_stream.h"
#include "row_writer.h"

namespace ascend3d::ball_query {

template <typename T>
class DirectScan {
public:
    __aicore__ inline DirectScan(Arena& arena, GM_ADDR xyz, GM_ADDR centres, GM_ADDR indices,
                                 const BallQueryTilingData& tiling)
        : tiling_(tiling),
          indices_(arena.Take<int32_t>(TILE)),
          bits_(arena.Take<uint8_t>(TILE / 8)),
          writer_(arena, indices, tiling),
          loaded_(arena.Take<T>((GROUP + MAX_PROBES) * LOADED_PITCH)),
          work_(TakeWork(arena)),
          stream_(arena, xyz, tiling.points, TILE),
          xyz_(xyz),
          centres_(GlobalAt<T>(centres)) {}

    // Returns false, on every core and with nothing written, if the probes favour the filtered scan.
    __aicore__ inline bool Process(int32_t probes) {
        const int64_t queries = int64_t(tiling_.clouds) * tiling_.centres;
        const int64_t start = queries * AscendC::GetBlockIdx() / AscendC::GetBlockNum();
        const int64_t end = queries * (AscendC::GetBlockIdx() + 1) / AscendC::GetBlockNum();
        for (int64_t query = start; query < end;) {
            const int32_t first = query % tiling_.centres;
            const int32_t count = Least<int64_t>(Least(GROUP, tiling_.centres - first), end - query);
            const bool isProbing = query == start && probes > 0;
            if (isProbing) RequestProbes(probes);
            Request(query / tiling_.centres, first, count);
            if (query == start) FillWithPositions(indices_, TILE);
            for (int32_t i = 0; i < count; ++i) balls_[i] = {first + i, 0, 0}, open_[i] = i;
            AscendC::WaitFlag<HardEvent::MTE2_S>(EVENT_ID0);
            if (isProbing && !FavourDirect(probes)) {
                stream_.Close();
                return false;
            }
            Query(count);
            query += count;
        }
        return true;
    }

private:
    static constexpr int32_t TILE = Capacities<ARCHITECTURE>::DIRECT_TILE;
    static constexpr int32_t GROUP = 256;
    static constexpr int32_t LOADED_PITCH = BLOCK_BYTES / sizeof(T);

    // The first plane ends where the A2's second set of banks begins.
    __aicore__ inline static LocalTensor<float> TakeWork(Arena& arena) {
        if (ARCHITECTURE != 3510) arena.MoveTo(Distances::BANK_BYTES - TILE * sizeof(float));
        return arena.Take<float>(AXES * TILE + 2 * REPEAT);
    }

    __aicore__ inline void Request(int32_t cloud, int32_t first, int32_t count) {
        Fence<HardEvent::S_MTE2>();
        LoadRuns(loaded_, centres_[(int64_t(first) * tiling_.clouds + cloud) * AXES], count, AXES,
                 uint32_t(AXES) * tiling_.clouds);
        AscendC::SetFlag<HardEvent::MTE2_S>(EVENT_ID0);
        stream_.Open(cloud);
        writer_.Open(cloud);
    }

    // The probes are a few centres of the first cloud, the same on all cores. Their points, the cloud's
    // first, lie in the part of `work_` that so short a tile leaves free.
    __aicore__ inline LocalTensor<T> ProbePoints() const { return As<T>(work_[AXES * TILE - AXES * PROBE_POINTS]); }

    __aicore__ inline void RequestProbes(int32_t probes) {
        const uint32_t pitch = uint32_t(AXES) * tiling_.clouds * tiling_.probeStep;
        LoadRuns(loaded_[GROUP * LOADED_PITCH], centres_[int64_t(tiling_.probeStep / 2) * tiling_.clouds * AXES],
                 probes, AXES, pitch);
        LoadRuns(ProbePoints(), GlobalAt<T>(xyz_), AXES, PROBE_POINTS, tiling_.points);
        AscendC::SetFlag<HardEvent::MTE2_V>(EVENT_ID0);
    }

    // Estimates from the probes' hits how many points a ball needs to fill.
    __aicore__ inline bool FavourDirect(int32_t probes) {
        AscendC::WaitFlag<HardEvent::MTE2_V>(EVENT_ID0);
        Planes points{As<float>(ProbePoints()), PROBE_POINTS};
        if constexpr (sizeof(T) != sizeof(float)) {
            points.data = work_;
            AscendC::Cast(points.data, ProbePoints(), AscendC::RoundMode::CAST_NONE, AXES * PROBE_POINTS);
        }
        const float wanted = static_cast<float>(tiling_.sampleNum) * PROBE_POINTS;
        float needed = 0;
        for (int32_t probe = 0; probe < probes; ++probe) {
            const LocalTensor<float> free = MarkHitsOf(GROUP + probe, points, PROBE_POINTS);
            const float hits = static_cast<float>(Compact(As<int32_t>(free), indices_, bits_, PROBE_POINTS));
            // One hit may be the centre itself, which says nothing about the rest of the cloud.
            needed += Least(wanted / Greatest(hits - 1, 0.25f), static_cast<float>(tiling_.points));
        }
        needed /= static_cast<float>(probes);
        // Where balls fill very early, a shorter first step wins back what the probes cost.
        if (needed < FIRST_TILE / 8) firstStep_ = FIRST_TILE / 4;
        return needed > static_cast<float>(tiling_.atOnce) && needed <= static_cast<float>(tiling_.breakEven);
    }

    __aicore__ inline void Query(int32_t count) {
        Tile tile;
        while (count > 0 && stream_.Next(tile)) {
            if (tile.start != base_) AscendC::Adds(indices_, indices_, tile.start - base_, TILE);
            base_ = tile.start;
            const int32_t head = tile.start == 0 ? Least(firstStep_, tile.count) : tile.count;
            for (int32_t start = 0, end = head; start < tile.count && count > 0; start = end, end = tile.count) {
                const Planes points{tile.planes.data[start], tile.planes.pitch};
                const LocalTensor<int32_t> indices = indices_[start];
                const int32_t width = end - start, lanes = RoundUp(width, REPEAT);
                int32_t stillOpen = 0;
                for (int32_t i = 0; i < count; ++i) {
                    Ball& ball = balls_[open_[i]];
                    MarkHitsOf(open_[i], points, lanes);
                    writer_.Begin(0);
                    writer_.Collect(ball, indices, bits_, width);
                    writer_.Commit();
                    if (!writer_.IsFull(ball)) open_[stillOpen++] = open_[i];
                }
                count = stillOpen;
            }
        }
        stream_.Close();
        writer_.Send();
        for (int32_t i = 0; i < count; ++i) writer_.Pad(balls_[open_[i]]);
    }

    // Returns the memory that held the distances.
    __aicore__ inline LocalTensor<float> MarkHitsOf(int32_t loaded, const Planes& points, int32_t lanes) {
        const int32_t odd = lanes / REPEAT % 2;
        const LocalTensor<float> x = work_[TILE - lanes], y = work_[TILE + (1 - odd) * REPEAT],
                                 z = y[lanes + odd * REPEAT];
        const LocalTensor<T> centre = loaded_[loaded * LOADED_PITCH];
        VectorBarrier();
        AscendC::Adds(x, points[0], -static_cast<float>(centre.GetValue(0)), lanes);
        AscendC::Adds(y, points[1], -static_cast<float>(centre.GetValue(1)), lanes);
        AscendC::Adds(z, points[2], -static_cast<float>(centre.GetValue(2)), lanes);
        VectorBarrier();
        AscendC::Mul(x, x, x, AXES * lanes + REPEAT);
        VectorBarrier();
        AscendC::Add(x, x, y, lanes);
        VectorBarrier();
        AscendC::Add(x, x, z, lanes);
        VectorBarrier();
        MarkHits(bits_, x, lanes, tiling_);
        VectorBarrier();
        return x;
    }

    const BallQueryTilingData& tiling_;
    LocalTensor<int32_t> indices_;  // from `base_` on
    LocalTensor<uint8_t> bits_;
    RowWriter<TILE> writer_;
    LocalTensor<T> loaded_;  // a block for each centre, and for each probe
    LocalTensor<float> work_;
    PointStream<T> stream_;
    GM_ADDR xyz_;
    GlobalTensor<T> centres_;
    int32_t base_ = 0;
    int32_t firstStep_ = FIRST_TILE;
    Ball balls_[GROUP];
    int32_t open_[GROUP];  // the places of those that need more hits
};

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_DIRECT_SCAN_H

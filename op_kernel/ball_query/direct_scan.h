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

enum class Schedule {
    DIRECT,
    FILTERED,
    UNCUT,  // the filtered scan on groups dealt by index, for balls that fill at once wherever they lie
};

template <typename T>
class DirectScan {
public:
    __aicore__ inline DirectScan(Arena& arena, GM_ADDR xyz, GM_ADDR centers, GM_ADDR indices,
                                 const BallQueryTilingData& tiling)
        : tiling_(tiling),
          indices_(arena.Take<int32_t>(TILE)),
          bits_(arena.Take<uint8_t>(TILE / 8)),
          writer_(arena, indices, tiling),
          loaded_(arena.Take<T>((GROUP + MAX_PROBES) * LOADED_PITCH)),
          work_(TakeWork(arena)),
          stream_(arena, xyz, tiling.points, TILE),
          xyz_(xyz),
          centers_(GlobalAt<T>(centers)) {}

    // Returns the schedule that the probes favour, the same on every core. Unless that is DIRECT, nothing is written.
    __aicore__ inline Schedule Process(int32_t probes) {
        const int64_t queries = int64_t(tiling_.clouds) * tiling_.centers;
        const int64_t start = queries * AscendC::GetBlockIdx() / AscendC::GetBlockNum();
        const int64_t end = queries * (AscendC::GetBlockIdx() + 1) / AscendC::GetBlockNum();
        for (int64_t query = start; query < end;) {
            const int32_t first = query % tiling_.centers;
            const int32_t count = Least<int64_t>(Least(GROUP, tiling_.centers - first), end - query);
            const bool isProbing = query == start && probes > 0;
            if (isProbing) RequestProbes(probes);
            Request(query / tiling_.centers, first, count);
            if (query == start) FillWithPositions(indices_, TILE);
            for (int32_t i = 0; i < count; ++i) balls_[i] = {first + i, 0, 0}, open_[i] = i;
            AscendC::WaitFlag<HardEvent::MTE2_S>(EVENT_ID0);
            const Schedule schedule = isProbing ? Choose(probes, count) : Schedule::DIRECT;
            if (schedule != Schedule::DIRECT) {
                stream_.Close();
                return schedule;
            }
            Query(count);
            query += count;
        }
        return Schedule::DIRECT;
    }

private:
    static constexpr int32_t TILE = Capacities<ARCHITECTURE>::DIRECT_TILE;
    static constexpr int32_t GROUP = 256;
    static constexpr int32_t CENTERS_PER_OWN_PROBE = 16;
    static constexpr int32_t LOADED_PITCH = BLOCK_BYTES / sizeof(T);

    // The first plane ends where the A2's second set of banks begins.
    __aicore__ inline static LocalTensor<float> TakeWork(Arena& arena) {
        if (ARCHITECTURE != 3510) arena.MoveTo(Distances::BANK_BYTES - TILE * sizeof(float));
        return arena.Take<float>(AXES * TILE + 2 * REPEAT);
    }

    __aicore__ inline void Request(int32_t cloud, int32_t first, int32_t count) {
        Fence<HardEvent::S_MTE2>();
        LoadRuns(loaded_, centers_[(int64_t(first) * tiling_.clouds + cloud) * AXES], count, AXES,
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
        LoadRuns(loaded_[GROUP * LOADED_PITCH], centers_[int64_t(tiling_.probeStep / 2) * tiling_.clouds * AXES],
                 probes, AXES, pitch);
        LoadRuns(ProbePoints(), GlobalAt<T>(xyz_), AXES, PROBE_POINTS, tiling_.points);
        AscendC::SetFlag<HardEvent::MTE2_V>(EVENT_ID0);
    }

    // Estimates from the probes' hits how many points a ball needs to fill.
    __aicore__ inline Schedule Choose(int32_t probes, int32_t count) {
        AscendC::WaitFlag<HardEvent::MTE2_V>(EVENT_ID0);
        Planes points{As<float>(ProbePoints()), PROBE_POINTS};
        if constexpr (sizeof(T) != sizeof(float)) {
            points.data = work_;
            AscendC::Cast(points.data, ProbePoints(), AscendC::RoundMode::CAST_NONE, AXES * PROBE_POINTS);
        }
        const float wanted = static_cast<float>(tiling_.sampleNum) * PROBE_POINTS;
        const float breakEven = static_cast<float>(tiling_.breakEven);
        float needed = 0;
        int32_t others = 0, fewestHits = PROBE_POINTS;
        for (int32_t tried = 1; tried <= probes; ++tried) {
            // The middle one comes first, because sampled centres begin with the cloud's outliers.
            const int32_t hits = CountHits(GROUP + (probes / 2 + tried - 1) % probes, points);
            fewestHits = Least(fewestHits, hits);
            // One hit may be the centre itself, which says nothing about the rest of the cloud.
            others += Greatest(hits - 1, 0);
            // The hits are pooled, so that one lonely centre does not outweigh the others.
            needed = wanted * static_cast<float>(tried) / Greatest(static_cast<float>(others), 0.25f);
            // Only the filter can fall far behind, so it takes two probes to choose it.
            const bool isSettled = needed > breakEven ? tried > 1 : others > 0;
            if (isSettled && tried >= tiling_.fewestProbes) break;
        }
        if (needed > breakEven) return Schedule::FILTERED;
        if (tiling_.slabsPay && fewestHits == PROBE_POINTS) return Schedule::UNCUT;

        // A step that is too short costs a second one, so each core also asks a few of its own `count` centres.
        const int32_t own = Least(count / CENTERS_PER_OWN_PROBE, MAX_PROBES);
        firstStep_ = FirstStep(fewestHits);
        for (int32_t i = 0; i < own && firstStep_ < FIRST_TILE; ++i)
            firstStep_ = Greatest(firstStep_, FirstStep(CountHits((2 * i + 1) * count / (2 * own), points)));
        return Schedule::DIRECT;
    }

    __aicore__ inline int32_t CountHits(int32_t loaded, const Planes& points) {
        const LocalTensor<float> free = MarkHitsOf(loaded, points, PROBE_POINTS);
        return Compact(As<int32_t>(free), indices_, bits_, PROBE_POINTS);
    }

    // Where balls fill early, a shorter first step wins back what the probes cost.
    __aicore__ inline int32_t FirstStep(int32_t hits) const {
        const int32_t needed = Least(tiling_.sampleNum, FIRST_TILE) * PROBE_POINTS / Greatest(hits, 1);
        if (needed < FIRST_TILE / 8) return FIRST_TILE / 4;
        // Balls that hold most of the points all fill at about the same one, and need less of a margin.
        return 4 * hits > 3 * PROBE_POINTS ? Least(RoundUp(needed + needed / 8, REPEAT), FIRST_TILE) : FIRST_TILE;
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
        const LocalTensor<T> center = loaded_[loaded * LOADED_PITCH];
        VectorBarrier();
        AscendC::Adds(x, points[0], -static_cast<float>(center.GetValue(0)), lanes);
        AscendC::Adds(y, points[1], -static_cast<float>(center.GetValue(1)), lanes);
        AscendC::Adds(z, points[2], -static_cast<float>(center.GetValue(2)), lanes);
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
    GlobalTensor<T> centers_;
    int32_t base_ = 0;
    int32_t firstStep_ = FIRST_TILE;
    Ball balls_[GROUP];
    int32_t open_[GROUP];  // the places of those that need more hits
};

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_DIRECT_SCAN_H

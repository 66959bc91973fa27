// Finds a core's group: one of the equal, compact parts of a chunk of centres.
//
// Cores do not talk to each other. Each loads the whole chunk and walks down the same k-d tree, but
// builds only the path to its own leaf. Every decision depends on the chunk alone, so the leaves of
// all cores hold each centre exactly once.
#ifndef ASCEND3D_BALL_QUERY_GROUP_FINDER_H
#define ASCEND3D_BALL_QUERY_GROUP_FINDER_H

#include "../common/distance.h"
#include "group.h"

namespace ascend3d::ball_query {

template <typename T, typename Writer>
class GroupFinder {
public:
    // `positions` holds 0, 1, 2, ... and `bits` has room for a bit for each centre of a chunk.
    __aicore__ inline GroupFinder(Arena& arena, GM_ADDR centres, const BallQueryTilingData& tiling,
                                  const LocalTensor<int32_t>& positions, const LocalTensor<uint8_t>& bits,
                                  Writer& writer)
        : tiling_(tiling), writer_(writer), centres_(GlobalAt<T>(centres)), positions_(positions), bits_(bits) {
        planes_.pitch = RoundUp(tiling.chunkCentres, REPEAT);
        planes_.data = arena.Take<float>(CHUNK_PLANES * planes_.pitch);
        loadedPitch_ = tiling.loadsAllClouds ? AXES * tiling.clouds : BLOCK_BYTES / sizeof(T);
        const uint32_t loadedBytes = RoundUp(tiling.chunkCentres * loadedPitch_ * sizeof(T), BLOCK_BYTES);
        work_ = arena.Take<float>(Greatest<uint32_t>(loadedBytes, SORT_BYTES) / sizeof(float));
    }

    __aicore__ inline void Request(int32_t cloud, int32_t chunk) {
        firstCentre_ = chunk * tiling_.chunkCentres;
        count_ = Least(tiling_.chunkCentres, tiling_.centres - firstCentre_);
        const GlobalTensor<T> first = centres_[(int64_t(firstCentre_) * tiling_.clouds + cloud) * AXES];
        Fence<HardEvent::V_MTE2>();
        if (tiling_.loadsAllClouds) {
            Load(As<T>(work_), first, (count_ - 1) * loadedPitch_ + AXES);
        } else {
            const uint32_t bytes = AXES * sizeof(T), gap = (tiling_.clouds - 1) * bytes;
            AscendC::DataCopyPad(As<T>(work_), first, AscendC::DataCopyExtParams(count_, bytes, gap, 0, 0),
                                 AscendC::DataCopyPadExtParams<T>());
        }
        if (IsSmall()) {
            AscendC::SetFlag<HardEvent::MTE2_S>(EVENT_ID0);
        } else {
            AscendC::SetFlag<HardEvent::MTE2_V>(EVENT_ID0);
        }
    }

    // Centres with a NaN coordinate stay out of the group: their rows are written here.
    __aicore__ inline void Find(int32_t part, Group& group) {
        group.count = 0;
        group.sortedAxis = Group::UNSORTED;
        group.hasBounds = false;
        if (IsSmall()) return TakeAll(group);
        part_ = part;
        parts_ = tiling_.parts;
        Unpack();
        DropNaN();
        while (parts_ > 1 && Split()) {
        }
        TakeShare(group);
    }

private:
    static constexpr int32_t CENTRE = 3, SPARE = 4;  // the planes after x, y and z
    static constexpr int32_t SAMPLE = 32;
    static constexpr int32_t MAX_TRIES = 3;

    __aicore__ inline bool IsSmall() const { return tiling_.parts == 1 && count_ <= SMALL_GROUP; }
    __aicore__ inline LocalTensor<int32_t> Integers(int32_t plane) const { return As<int32_t>(planes_[plane]); }

    __aicore__ inline void TakeAll(Group& group) {
        AscendC::WaitFlag<HardEvent::MTE2_S>(EVENT_ID0);
        for (int32_t i = 0; i < count_; ++i) {
            Point centre;
            for (int32_t axis = 0; axis < AXES; ++axis) {
                centre.coordinates[axis] = static_cast<float>(As<T>(work_).GetValue(i * loadedPitch_ + axis));
                group.centres[axis].SetValue(group.count, centre.coordinates[axis]);
            }
            const Ball ball{firstCentre_ + i, 0, 0};
            if (centre.IsFinite()) {
                group.balls[group.count++] = ball;
            } else {
                writer_.Pad(ball);
            }
        }
        Fence<HardEvent::S_V>();
    }

    __aicore__ inline void Unpack() {
        AscendC::WaitFlag<HardEvent::MTE2_V>(EVENT_ID0);
        AscendC::Muls(Integers(SPARE), positions_, static_cast<int32_t>(loadedPitch_ * sizeof(T)), count_);
        VectorBarrier();
        for (int32_t axis = 0; axis < AXES; ++axis) {
            if constexpr (sizeof(T) == sizeof(float)) {
                Pick(planes_[axis], work_, Integers(SPARE), count_, axis);
            } else {
                Pick(As<T>(planes_[CENTRE]), As<T>(work_), Integers(SPARE), count_, axis);
                VectorBarrier();
                AscendC::Cast(planes_[axis], As<T>(planes_[CENTRE]), AscendC::RoundMode::CAST_NONE, count_);
                VectorBarrier();
            }
        }
        AscendC::Adds(Integers(CENTRE), positions_, firstCentre_, count_);
        VectorBarrier();
    }

    __aicore__ inline void DropNaN() {
        const LocalTensor<float> sums = planes_[SPARE];
        AscendC::Add(sums, planes_[0], planes_[1], count_);
        VectorBarrier();
        AscendC::Add(sums, sums, planes_[2], count_);
        VectorBarrier();
        AscendC::Compare(bits_, sums, sums, CMPMODE::NE, RoundUp(count_, REPEAT));
        VectorBarrier();
        const int32_t dropped = Compact(Integers(SPARE), Integers(CENTRE), bits_, count_);
        if (dropped == 0) return;
        Fence<HardEvent::V_S>();
        for (int32_t i = part_; i < dropped; i += parts_) writer_.Pad({Integers(SPARE).GetValue(i), 0, 0});
        Keep(false);
    }

    // Keeps the centres whose bit is set, or the others.
    __aicore__ inline void Keep(bool set) {
        VectorBarrier();
        if (!set) {
            AscendC::Not(As<uint16_t>(bits_), As<uint16_t>(bits_), CeilDiv(count_, 16));
            VectorBarrier();
        }
        const int32_t before = count_;
        for (int32_t plane = 0; plane <= CENTRE; ++plane)
            count_ = Compact(planes_[plane], planes_[plane], bits_, before);
    }

    // Sorts four blocks of each coordinate, and returns the axis along which they spread most.
    __aicore__ inline int32_t SortSample(const LocalTensor<float>& sorted, float& spread) {
        const uint8_t stride = count_ / SAMPLE;
        Fence<HardEvent::S_V>();
        VectorBarrier();
        AscendC::Adds(work_, planes_.data[stride / 2 * BLOCK], 0.0f, AXES * BLOCK, SAMPLE / BLOCK,
                      {SAMPLE / BLOCK, static_cast<uint16_t>(planes_.pitch / BLOCK), 1, stride});
        VectorBarrier();
        AscendC::Sort32(sorted, work_, As<uint32_t>(positions_), AXES);
        Fence<HardEvent::V_S>();
        constexpr int32_t OUTLIERS = 2;
        int32_t widest = 0;
        spread = 0;
        for (int32_t axis = 0; axis < AXES; ++axis) {
            const float extent = sorted.GetValue(2 * (axis * SAMPLE + OUTLIERS)) -
                                 sorted.GetValue(2 * (axis * SAMPLE + SAMPLE - 1 - OUTLIERS));
            if (extent > spread) spread = extent, widest = axis;
        }
        return widest;
    }

    // Cuts the centres and the parts in two, in the same proportion, and keeps this core's side.
    // Returns false where a cut would separate nothing, or no even one is found.
    __aicore__ inline bool Split() {
        if (count_ < SAMPLE) return false;
        const LocalTensor<float> sorted = work_[2 * REPEAT];
        float spread;
        const int32_t axis = SortSample(sorted, spread);
        if (spread <= tiling_.reach) return false;

        const int32_t even = count_ / parts_, target = count_ * (parts_ / 2) / parts_;
        const float ranksPerCentre = static_cast<float>(SAMPLE) / static_cast<float>(count_);
        float rank = static_cast<float>(target) * ranksPerCentre - 0.5f;
        int32_t upperParts = 0, fullest = 0;
        for (int32_t tries = 0; tries < MAX_TRIES; ++tries) {
            rank = Greatest(0.0f, Least(rank, SAMPLE - 1.001f));
            const int32_t whole = static_cast<int32_t>(rank), at = 2 * (axis * SAMPLE + whole);
            const float above = sorted.GetValue(at), below = sorted.GetValue(at + 2);
            const float pivot = above + (below - above) * (rank - static_cast<float>(whole));
            AscendC::Compares(bits_, planes_[axis], pivot, CMPMODE::GT, RoundUp(count_, REPEAT));
            VectorBarrier();
            const int32_t upper = Compact(planes_[SPARE], planes_[axis], bits_, count_);
            upperParts = Greatest(1, Least((upper * parts_ + count_ / 2) / count_, parts_ - 1));
            fullest = Greatest(CeilDiv(upper, upperParts), CeilDiv(count_ - upper, parts_ - upperParts));
            if (fullest <= even + even / 16 + 2) break;
            rank += static_cast<float>(target - upper) * ranksPerCentre;
            VectorBarrier();
        }
        if (fullest > Least(MAX_GROUP, even + even / 2 + 2)) return false;

        const bool isUpper = part_ < upperParts;
        Keep(isUpper);
        parts_ = isUpper ? upperParts : parts_ - upperParts;
        if (!isUpper) part_ -= upperParts;
        return true;
    }

    // Shares what is left among the remaining parts by index, and sorts this core's centres along their widest axis.
    __aicore__ inline void TakeShare(Group& group) {
        const int32_t first = count_ * part_ / parts_, count = count_ * (part_ + 1) / parts_ - first;
        Fence<HardEvent::S_V>();
        if (count == 0) return;
        const LocalTensor<int32_t> offsets = Integers(SPARE);
        VectorBarrier();
        AscendC::Muls(offsets, positions_, static_cast<int32_t>(sizeof(float)), RoundUp(count, SAMPLE));
        VectorBarrier();
        Planes share = planes_;
        if (first > 0) {
            share = {work_[4 * MAX_GROUP], MAX_GROUP};
            for (int32_t plane = 0; plane <= CENTRE; ++plane) Pick(share[plane], planes_[plane], offsets, count, first);
        }
        if (count > SLAB) {
            group.bounds = BoundingBox(share, count, work_);
            group.hasBounds = true;
            group.sortedAxis = WidestAxis(group.bounds);
            SortOffsets(offsets, share[group.sortedAxis], count);
        }
        VectorBarrier();
        for (int32_t axis = 0; axis < AXES; ++axis) Pick(group.centres[axis], share[axis], offsets, count);
        Pick(work_, share[CENTRE], offsets, count);
        Fence<HardEvent::V_S>();
        for (int32_t i = 0; i < count; ++i) group.balls[i] = {As<int32_t>(work_).GetValue(i), 0, 0};
        Fence<HardEvent::S_V>();
        group.count = count;
    }

    __aicore__ inline static int32_t WidestAxis(const Box& box) {
        int32_t widest = 0;
        for (int32_t axis = 1; axis < AXES; ++axis) {
            if (box.high[axis] - box.low[axis] > box.high[widest] - box.low[widest]) widest = axis;
        }
        return widest;
    }

    // Orders `offsets` by descending `keys`. The sort is stable, so the padding ends up last.
    __aicore__ inline void SortOffsets(const LocalTensor<int32_t>& offsets, const LocalTensor<float>& keys,
                                       int32_t count) {
        const int32_t padded = RoundUp(count, SAMPLE);
        if (count < padded) {
            uint64_t padding[2] = {uint32_t(-1) << count % SAMPLE, 0};
            AscendC::Duplicate(As<int32_t>(keys[padded - SAMPLE]), INFINITY_BITS | INT32_MIN, padding, 1, 1, 8);
            VectorBarrier();
        }
        LocalTensor<float> from = work_, to = work_[2 * MAX_GROUP];
        AscendC::Sort32(from, keys, As<uint32_t>(offsets), padded / SAMPLE);
        for (int32_t run = SAMPLE; run < padded; run *= 4) {
            VectorBarrier();
            for (int32_t first = 0; first < padded; first += 4 * run)
                Merge(to[2 * first], from[2 * first], run, padded - first);
            const LocalTensor<float> merged = to;
            to = from;
            from = merged;
        }
        VectorBarrier();
        constexpr uint8_t ODD_ELEMENTS = 2;
        uint64_t kept;
        AscendC::GatherMask(offsets, As<int32_t>(from), ODD_ELEMENTS, true, 2 * count, {1, 1, 0, 0}, kept);
    }

    // Merges up to four consecutive runs of records, out of `available`.
    __aicore__ inline static void Merge(const LocalTensor<float>& to, const LocalTensor<float>& from, int32_t run,
                                        int32_t available) {
        const int32_t runs = Least(4, CeilDiv(available, run));
        if (runs == 1) return AscendC::DataCopy(to, from, 2 * available);
        LocalTensor<float> starts[4];
        uint16_t lengths[4];
        for (int32_t i = 0; i < 4; ++i) {
            starts[i] = from[i < runs ? 2 * i * run : 0];
            lengths[i] = i < runs ? Least(run, available - i * run) : 0;
        }
        AscendC::MrgSort(to, AscendC::MrgSortSrcList<float>(starts[0], starts[1], starts[2], starts[3]),
                         AscendC::MrgSort4Info(lengths, false, (1 << runs) - 1, 1));
    }

    const BallQueryTilingData& tiling_;
    Writer& writer_;
    GlobalTensor<T> centres_;
    LocalTensor<int32_t> positions_;
    LocalTensor<uint8_t> bits_;
    Planes planes_;
    LocalTensor<float> work_;  // the chunk as loaded, then room to sort
    int32_t loadedPitch_;      // elements from one centre to the next there
    int32_t firstCentre_ = 0;
    int32_t count_ = 0;             // centres at the current node of the tree
    int32_t part_ = 0, parts_ = 0;  // this core's leaf among that node's
};

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_GROUP_FINDER_H

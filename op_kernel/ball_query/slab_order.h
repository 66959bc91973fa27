// Orders a group's centres so that each SLAB consecutive ones lie close together.
#ifndef ASCEND3D_BALL_QUERY_SLAB_ORDER_H
#define ASCEND3D_BALL_QUERY_SLAB_ORDER_H

#include "group.h"

namespace ascend3d::ball_query {

// Merges up to four consecutive runs of sort records, out of `available`.
__aicore__ inline void MergeRuns(const LocalTensor<float>& to, const LocalTensor<float>& from, int32_t run,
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

// Sorts each `span` of the byte `offsets` by the keys that they point to. `work` holds 4 * MAX_GROUP floats.
__aicore__ inline void SortSpans(const LocalTensor<int32_t>& offsets, const LocalTensor<float>& keys, int32_t count,
                                 int32_t span, const LocalTensor<float>& work) {
    const int32_t padded = RoundUp(count, SORT_RUN);
    LocalTensor<float> from = work, to = work[2 * MAX_GROUP];
    // The sort descends and is stable, so this padding stays last.
    AscendC::Duplicate(As<int32_t>(to[padded - SORT_RUN]), INFINITY_BITS | INT32_MIN, SORT_RUN);
    VectorBarrier();
    Pick(to, keys, offsets, count);
    VectorBarrier();
    AscendC::Sort32(from, to, As<uint32_t>(offsets), padded / SORT_RUN);
    for (int32_t run = SORT_RUN; run < span; run *= 4) {
        VectorBarrier();
        for (int32_t first = 0; first < padded; first += 4 * run)
            MergeRuns(to[2 * first], from[2 * first], run, padded - first);
        const LocalTensor<float> merged = to;
        to = from;
        from = merged;
    }
    VectorBarrier();
    ExtractLabels(offsets, from, count);
}

// Sorts ever shorter spans, each along the axis that is then widest: a k-d tree whose leaves are slabs.
__aicore__ inline void OrderForSlabs(const LocalTensor<int32_t>& offsets, const Planes& centers, int32_t count,
                                     const Box& bounds, const LocalTensor<float>& work) {
    float extents[AXES];
    for (int32_t axis = 0; axis < AXES; ++axis) extents[axis] = bounds.high[axis] - bounds.low[axis];
    int32_t span = SORT_RUN;
    while (span < count) span *= 4;
    for (; span >= SORT_RUN; span /= 4) {
        const int32_t widest = WidestAxis(extents);
        SortSpans(offsets, centers[widest], count, span, work);
        extents[widest] *= static_cast<float>(span / 4) / static_cast<float>(Least(span, count));
    }
}

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_SLAB_ORDER_H

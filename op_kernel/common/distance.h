// Squared distances with the operators' exact rounding: (dx*dx + dy*dy) + dz*dz, nothing fused.
#ifndef ASCEND3D_COMMON_DISTANCE_H
#define ASCEND3D_COMMON_DISTANCE_H

#include "chip.h"

namespace ascend3d {

struct Point {
    float coordinates[AXES];

    __aicore__ inline bool IsFinite() const {
        return ascend3d::IsFinite(coordinates[0]) && ascend3d::IsFinite(coordinates[1]) &&
               ascend3d::IsFinite(coordinates[2]);
    }
};

// Leaves `count` squared distances at the start of `work`, which holds twice that many floats.
// `differences(axis, to)` writes the differences along one axis. `count` is a multiple of BLOCK.
template <typename Differences>
__aicore__ inline void SumSquares(const LocalTensor<float>& work, int32_t count, const Differences& differences) {
    const LocalTensor<float> other = work[count];
    VectorBarrier();
    differences(0, work);
    differences(1, other);
    VectorBarrier();
    AscendC::Mul(work, work, work, 2 * count);
    VectorBarrier();
    AscendC::Add(work, work, other, count);
    VectorBarrier();
    differences(2, other);
    VectorBarrier();
    AscendC::Mul(other, other, other, count);
    VectorBarrier();
    AscendC::Add(work, work, other, count);
    VectorBarrier();
}

// The differences of `count` points from one.
struct DifferencesFrom {
    const Point& centre;
    const Planes& points;
    int32_t count;

    __aicore__ inline void operator()(int32_t axis, const LocalTensor<float>& to) const {
        AscendC::Adds(to, points[axis], -centre.coordinates[axis], count);
    }
};

}  // namespace ascend3d

#endif  // ASCEND3D_COMMON_DISTANCE_H

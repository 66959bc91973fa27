// Sort32 and MrgSort. Both write 8-byte records: a score, then its index in the upper four bytes.
#pragma once

#include "vector/operands.h"

namespace AscendC {

struct MrgSort4Info {
    uint16_t elementLengths[4] = {};
    bool ifExhaustedSuspension = false;
    uint16_t validBit = 0;
    uint8_t repeatTimes = 1;

    MrgSort4Info() = default;
    MrgSort4Info(const uint16_t lengths[4], bool suspends, uint16_t valid, uint16_t repeats)
        : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]},
          ifExhaustedSuspension(suspends),
          validBit(valid),
          repeatTimes(repeats) {}
};

template <class T>
struct MrgSortSrcList {
    LocalTensor<T> src1, src2, src3, src4;

    MrgSortSrcList() = default;
    MrgSortSrcList(const LocalTensor<T>& first, const LocalTensor<T>& second, const LocalTensor<T>& third,
                   const LocalTensor<T>& fourth)
        : src1(first), src2(second), src3(third), src4(fourth) {}
};

}  // namespace AscendC

namespace sim::vec {

void sort32(Type type, Address destination, Address scores, Address indices, int32_t repeats);
void merge(Type type, Address destination, const Address (&queues)[4], const AscendC::MrgSort4Info& info);

}  // namespace sim::vec

namespace AscendC {

template <class T>
void Sort32(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<uint32_t>& src1,
            int32_t repeatTime) {
    sim::vec::sort32(sim::type_of<T>(), dst.address(), src0.address(), src1.address(), repeatTime);
}

template <class T>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& src, const MrgSort4Info& params) {
    sim::vec::merge(sim::type_of<T>(), dst.address(),
                    {src.src1.address(), src.src2.address(), src.src3.address(), src.src4.address()}, params);
}

}  // namespace AscendC

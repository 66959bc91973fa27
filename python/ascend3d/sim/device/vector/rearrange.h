// Instructions that fill a tensor or move elements between lanes.
#pragma once

#include "vector/operands.h"

namespace sim::vec {

void duplicate(Type type, Address destination, uint64_t scalar, Span span, Stride stride);
void duplicate_first(Type type, Address destination, Address source, Span span);
void create_index(Type type, Address destination, uint64_t first, Span span, Stride stride);
void broadcast(Type type, Address destination, Address source, uint32_t repeats, Stride stride);
void gather(Type type, Address destination, Address source, Address offsets, Span span, uint32_t base, Stride stride);

}  // namespace sim::vec

namespace AscendC {

struct BrcbRepeatParams {
    uint16_t dstBlkStride = 1, dstRepStride = 8;

    BrcbRepeatParams() = default;
    BrcbRepeatParams(uint16_t dstBlk, uint16_t dstRep) : dstBlkStride(dstBlk), dstRepStride(dstRep) {}
};

template <class T>
void Duplicate(const LocalTensor<T>& dst, T scalarValue, int32_t count) {
    sim::vec::duplicate(sim::type_of<T>(), dst.address(), sim::bits_of(scalarValue), sim::vec::counted(count), {});
}
template <class T>
void Duplicate(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t count) {
    sim::vec::duplicate_first(sim::type_of<T>(), dst.address(), src.address(), sim::vec::counted(count));
}
template <class T, bool isSetMask = true, class Mask>
void Duplicate(const LocalTensor<T>& dst, T scalarValue, const Mask& mask, uint8_t repeatTime, uint16_t dstBlockStride,
               uint8_t dstRepeatStride) {
    sim::vec::duplicate(sim::type_of<T>(), dst.address(), sim::bits_of(scalarValue),
                        sim::vec::masked<isSetMask>(mask, repeatTime), {dstBlockStride, dstRepeatStride});
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, T firstValue, uint32_t count) {
    sim::vec::create_index(sim::type_of<T>(), dst.address(), sim::bits_of(firstValue), sim::vec::counted(count), {});
}
template <class T, class Mask>
void CreateVecIndex(const LocalTensor<T>& dst, T firstValue, const Mask& mask, uint8_t repeatTime,
                    uint16_t dstBlkStride, uint8_t dstRepStride) {
    sim::vec::create_index(sim::type_of<T>(), dst.address(), sim::bits_of(firstValue),
                           sim::vec::masked(mask, repeatTime), {dstBlkStride, dstRepStride});
}

template <class T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t repeatTime, const BrcbRepeatParams& params) {
    sim::vec::broadcast(sim::type_of<T>(), dst.address(), src.address(), repeatTime,
                        {params.dstBlkStride, params.dstRepStride});
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& srcOffset,
            uint32_t srcBaseAddr, uint32_t count) {
    sim::vec::gather(sim::type_of<T>(), dst.address(), src.address(), srcOffset.address(), sim::vec::counted(count),
                     srcBaseAddr, {});
}
template <class T, class Mask>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& srcOffset,
            uint32_t srcBaseAddr, const Mask& mask, uint8_t repeatTime, uint16_t dstRepStride) {
    sim::vec::gather(sim::type_of<T>(), dst.address(), src.address(), srcOffset.address(),
                     sim::vec::masked(mask, repeatTime), srcBaseAddr, {1, dstRepStride});
}

}  // namespace AscendC

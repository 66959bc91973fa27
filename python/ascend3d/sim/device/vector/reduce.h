// Sums, maxima and minima: of each block, of each repeat, and of a whole tensor.
#pragma once

#include "vector/operands.h"

namespace AscendC {

enum class ReduceType : int8_t { SUM, MAX, MIN };
enum class ReduceOrder : uint8_t { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };

}  // namespace AscendC

namespace sim::vec {

struct Reduction {
    Type type;
    AscendC::ReduceType kind;
    AscendC::ReduceOrder order;
};

// The destination's repeat stride counts results here, not blocks.
void reduce_repeats(Reduction reduction, Address destination, Address source, Span span, Strides strides);
void reduce_blocks(Reduction reduction, Address destination, Address source, Span span, Strides strides);
void reduce_tensor(Reduction reduction, Address destination, Address source, Address work, Span span, Stride stride);

constexpr Strides reduction_strides(int32_t destination_repeat, int32_t source_block, int32_t source_repeat) {
    return {{1, uint16_t(destination_repeat)}, {uint16_t(source_block), uint16_t(source_repeat)}, {}};
}

}  // namespace sim::vec

namespace AscendC {

template <ReduceType reduceType, class T, class U, bool isSetMask = true, class Mask>
void ReduceRepeat(const LocalTensor<T>& dst, const LocalTensor<U>& src, const Mask& mask, int32_t repeatTime,
                  int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride,
                  ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX) {
    static_assert(std::is_same_v<T, U>, "the simulator does not implement widening sums");
    sim::vec::reduce_repeats({sim::type_of<T>(), reduceType, order}, dst.address(), src.address(),
                             sim::vec::masked<isSetMask>(mask, repeatTime),
                             sim::vec::reduction_strides(dstRepStride, srcBlkStride, srcRepStride));
}

template <ReduceType reduceType, class T, class U, bool isSetMask = true, class Mask>
void ReduceDataBlock(const LocalTensor<T>& dst, const LocalTensor<U>& src, const Mask& mask, int32_t repeatTime,
                     int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride) {
    static_assert(std::is_same_v<T, U>, "dst and src have the same type");
    sim::vec::reduce_blocks({sim::type_of<T>(), reduceType, ReduceOrder::ORDER_ONLY_VALUE}, dst.address(),
                            src.address(), sim::vec::masked<isSetMask>(mask, repeatTime),
                            sim::vec::reduction_strides(dstRepStride, srcBlkStride, srcRepStride));
}

// Reduce<Name> takes a whole tensor. The other two are older names, which CANN 9.1 keeps.
#define SIM_REDUCTIONS(Name, KIND)                                                                                     \
    template <class T>                                                                                                 \
    void Reduce##Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& sharedTmpBuffer,     \
                      int32_t count, bool calIndex = false) {                                                          \
        const auto order = calIndex ? ReduceOrder::ORDER_VALUE_INDEX : ReduceOrder::ORDER_ONLY_VALUE;                  \
        sim::vec::reduce_tensor({sim::type_of<T>(), ReduceType::KIND, order}, dst.address(), src.address(),            \
                                sharedTmpBuffer.address(), sim::vec::counted(count), {});                              \
    }                                                                                                                  \
    template <class T, class Mask>                                                                                     \
    void Reduce##Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& sharedTmpBuffer,     \
                      const Mask& mask, int32_t repeatTime, int32_t srcRepStride, bool calIndex = false) {             \
        const auto order = calIndex ? ReduceOrder::ORDER_VALUE_INDEX : ReduceOrder::ORDER_ONLY_VALUE;                  \
        sim::vec::reduce_tensor({sim::type_of<T>(), ReduceType::KIND, order}, dst.address(), src.address(),            \
                                sharedTmpBuffer.address(), sim::vec::masked(mask, repeatTime),                         \
                                {1, uint16_t(srcRepStride)});                                                          \
    }                                                                                                                  \
    template <class T, bool isSetMask = true, class Mask>                                                              \
    void WholeReduce##Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const Mask& mask, int32_t repeatTime, \
                           int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride,                           \
                           ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX) {                                       \
        ReduceRepeat<ReduceType::KIND, T, T, isSetMask>(dst, src, mask, repeatTime, dstRepStride, srcBlkStride,        \
                                                        srcRepStride, order);                                          \
    }                                                                                                                  \
    template <class T, bool isSetMask = true, class Mask>                                                              \
    void BlockReduce##Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t repeatTime, const Mask& mask, \
                           int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride) {                         \
        ReduceDataBlock<ReduceType::KIND, T, T, isSetMask>(dst, src, mask, repeatTime, dstRepStride, srcBlkStride,     \
                                                           srcRepStride);                                              \
    }
SIM_REDUCTIONS(Sum, SUM)
SIM_REDUCTIONS(Max, MAX)
SIM_REDUCTIONS(Min, MIN)
#undef SIM_REDUCTIONS

}  // namespace AscendC

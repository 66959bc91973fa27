// Instructions that make or use a bit for each element: Compare, Select and GatherMask.
#pragma once

#include "vector/operands.h"

namespace AscendC {

enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };

struct GatherMaskParams {
    uint8_t src0BlockStride = 1;
    uint16_t repeatTimes = 0;
    uint16_t src0RepeatStride = 8;
    uint8_t src1RepeatStride = 8;

    GatherMaskParams() = default;
    GatherMaskParams(uint8_t src0Block, uint16_t repeats, uint16_t src0Repeat, uint8_t src1Repeat)
        : src0BlockStride(src0Block),
          repeatTimes(repeats),
          src0RepeatStride(src0Repeat),
          src1RepeatStride(src1Repeat) {}
};

}  // namespace AscendC

namespace sim::vec {

template <class Mode>
struct Choice {
    Type type;
    Mode mode;
    bool second_is_scalar;
};

struct Compaction {
    Type type;
    bool counter_mode;
    bool fixed_pattern;
    uint32_t count;
};

void compare(Choice<AscendC::CMPMODE> choice, Address destination, Address source, Second second, Span span,
             Strides strides);
void compare(Choice<AscendC::CMPMODE> choice, Address destination, Address source, Second second, Span span);
void select(Choice<AscendC::SELMODE> choice, Address destination, Address bits, Address source, Second second,
            Span span, Strides strides);
uint64_t gather_mask(Compaction compaction, Address destination, Address source, Second pattern,
                     AscendC::GatherMaskParams params);

}  // namespace sim::vec

namespace AscendC {

template <class T, class U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE cmpMode,
             uint32_t count) {
    static_assert(sizeof(U) == 1, "the result of a comparison is a tensor of bytes");
    sim::vec::compare({sim::type_of<T>(), cmpMode, false}, dst.address(), src0.address(), src1.address(),
                      sim::vec::counted(count));
}
template <class T, class U, bool isSetMask = true, class Mask>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE cmpMode,
             const Mask& mask, uint8_t repeatTime, const BinaryRepeatParams& params) {
    static_assert(sizeof(U) == 1, "the result of a comparison is a tensor of bytes");
    sim::vec::compare({sim::type_of<T>(), cmpMode, false}, dst.address(), src0.address(), src1.address(),
                      sim::vec::masked<isSetMask>(mask, repeatTime), params.strides());
}

template <class T, class U>
void Compares(const LocalTensor<U>& dst, const LocalTensor<T>& src0, sim::vec::ConvertedOn950<T> src1Scalar,
              CMPMODE cmpMode, uint32_t count) {
    static_assert(std::is_same_v<U, uint8_t>, "the result of a comparison is a tensor of uint8_t");
    sim::vec::compare({sim::type_of<T>(), cmpMode, true}, dst.address(), src0.address(), sim::bits_of(src1Scalar),
                      sim::vec::counted(count));
}
template <class T, class U, bool isSetMask = true, class Mask>
void Compares(const LocalTensor<U>& dst, const LocalTensor<T>& src0, sim::vec::ConvertedOn950<T> src1Scalar,
              CMPMODE cmpMode, const Mask& mask, uint8_t repeatTime, const UnaryRepeatParams& params) {
    static_assert(std::is_same_v<U, uint8_t>, "the result of a comparison is a tensor of uint8_t");
    sim::vec::compare({sim::type_of<T>(), cmpMode, true}, dst.address(), src0.address(), sim::bits_of(src1Scalar),
                      sim::vec::masked<isSetMask>(mask, repeatTime), params.strides());
}

// CANN 8's name for Compares.
template <class T, class U>
void CompareScalar(const LocalTensor<U>& dst, const LocalTensor<T>& src0, sim::vec::ConvertedOn950<T> src1Scalar,
                   CMPMODE cmpMode, uint32_t count) {
    Compares(dst, src0, src1Scalar, cmpMode, count);
}
template <class T, class U, bool isSetMask = true, class Mask>
void CompareScalar(const LocalTensor<U>& dst, const LocalTensor<T>& src0, sim::vec::ConvertedOn950<T> src1Scalar,
                   CMPMODE cmpMode, const Mask& mask, uint8_t repeatTime, const UnaryRepeatParams& params) {
    Compares<T, U, isSetMask>(dst, src0, src1Scalar, cmpMode, mask, repeatTime, params);
}

#define SIM_SELECT(SecondType, is_scalar, second)                                                                      \
    template <class T, class U>                                                                                        \
    void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const LocalTensor<T>& src0, SecondType src1, \
                SELMODE selMode, uint32_t count) {                                                                     \
        sim::vec::select({sim::type_of<T>(), selMode, is_scalar}, dst.address(), selMask.address(), src0.address(),    \
                         second, sim::vec::counted(count), {});                                                        \
    }                                                                                                                  \
    template <class T, class U, bool isSetMask = true, class Mask>                                                     \
    void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const LocalTensor<T>& src0, SecondType src1, \
                SELMODE selMode, const Mask& mask, uint8_t repeatTime, const BinaryRepeatParams& params) {             \
        sim::vec::select({sim::type_of<T>(), selMode, is_scalar}, dst.address(), selMask.address(), src0.address(),    \
                         second, sim::vec::masked(mask, repeatTime), params.strides());                                \
    }
SIM_SELECT(const LocalTensor<T>&, false, src1.address())
SIM_SELECT(sim::vec::ConvertedOn950<T>, true, sim::bits_of(src1))
#undef SIM_SELECT

template <class T, class U>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<U>& src1Pattern,
                bool reduceMode, uint32_t mask, const GatherMaskParams& params, uint64_t& rsvdCnt) {
    static_assert(std::is_unsigned_v<U> && sizeof(U) == sizeof(T), "the pattern is unsigned and as wide as the data");
    rsvdCnt = sim::vec::gather_mask({sim::type_of<T>(), reduceMode, false, mask}, dst.address(), src0.address(),
                                    src1Pattern.address(), params);
}
template <class T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src0, uint8_t src1Pattern, bool reduceMode,
                uint32_t mask, const GatherMaskParams& params, uint64_t& rsvdCnt) {
    rsvdCnt = sim::vec::gather_mask({sim::type_of<T>(), reduceMode, true, mask}, dst.address(), src0.address(),
                                    uint64_t(src1Pattern), params);
}

}  // namespace AscendC

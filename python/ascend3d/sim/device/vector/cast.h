// Cast: conversion between element types.
#pragma once

#include "vector/operands.h"

namespace AscendC {
enum class RoundMode : uint8_t { CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD };
}

namespace sim::vec {

struct Conversion {
    Type to, from;
    AscendC::RoundMode mode;
};

void cast(Conversion conversion, Address destination, Address source, Span span, Strides strides);
uint64_t cast_scalar(Conversion conversion, float value);

}  // namespace sim::vec

namespace AscendC {

template <class T, class U>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode roundMode, uint32_t count) {
    constexpr size_t widest = sizeof(T) > sizeof(U) ? sizeof(T) : sizeof(U);
    sim::vec::cast({sim::type_of<T>(), sim::type_of<U>(), roundMode}, dst.address(), src.address(),
                   sim::vec::counted(count), {{1, 8 * sizeof(T) / widest}, {1, 8 * sizeof(U) / widest}, {}});
}

template <class T, class U, bool isSetMask = true, class Mask>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode roundMode, const Mask& mask,
          uint8_t repeatTime, const UnaryRepeatParams& params) {
    sim::vec::cast({sim::type_of<T>(), sim::type_of<U>(), roundMode}, dst.address(), src.address(),
                   sim::vec::masked<isSetMask>(mask, repeatTime), params.strides());
}

template <class T, class U, RoundMode roundMode>
U Cast(T valueIn) {
    return sim::from_bits<U>(sim::vec::cast_scalar({sim::type_of<U>(), sim::type_of<T>(), roundMode}, valueIn));
}

}  // namespace AscendC

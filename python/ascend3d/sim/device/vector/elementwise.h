// Instructions whose every result depends on the same lane of their sources.
#pragma once

#include "vector/operands.h"

namespace sim::vec {

// clang-format off
enum class Function : uint8_t {
    Add, Sub, Mul, Div, Max, Min, And, Or, MulAddDst, FusedMulAdd,       // of two tensors
    Adds, Muls, Maxs, Mins, LeakyRelu, Axpy, ShiftLeft, ShiftRight,      // of a tensor and a scalar
    Abs, Relu, Exp, Ln, Sqrt, Rsqrt, Reciprocal, Not,                    // of a tensor
};
// clang-format on

constexpr bool heeds_mask_beside_count(Function function) {
    return function >= Function::Adds && function <= Function::ShiftRight && function != Function::Axpy;
}

struct Typed {
    Function function;
    Type type;
};

void elementwise(Typed typed, Address destination, Address source, Second second, Span span);
void elementwise(Typed typed, Address destination, Address source, Second second, Span span, Strides strides);

}  // namespace sim::vec

namespace AscendC {

// Each name has a form with a count, and one with a mask (a number or an array), repeats and strides.
#define SIM_ELEMENTWISE(Name, Params, second, ...)                                                                  \
    template <class T, bool isSetMask = true>                                                                       \
    void Name(const LocalTensor<T>& dst, __VA_ARGS__, int32_t count) {                                              \
        static_assert(isSetMask || sim::vec::heeds_mask_beside_count(sim::vec::Function::Name),                     \
                      "with a count, this call has no isSetMask");                                                  \
        sim::vec::elementwise({sim::vec::Function::Name, sim::type_of<T>()}, dst.address(), src.address(), second,  \
                              sim::vec::counted<isSetMask>(count));                                                 \
    }                                                                                                               \
    template <class T, bool isSetMask = true, class Mask>                                                           \
    void Name(const LocalTensor<T>& dst, __VA_ARGS__, const Mask& mask, uint8_t repeatTime, const Params& params) { \
        sim::vec::elementwise({sim::vec::Function::Name, sim::type_of<T>()}, dst.address(), src.address(), second,  \
                              sim::vec::masked<isSetMask>(mask, repeatTime), params.strides());                     \
    }
#define SIM_OF_TWO_TENSORS(Name) \
    SIM_ELEMENTWISE(Name, BinaryRepeatParams, src1.address(), const LocalTensor<T>& src, const LocalTensor<T>& src1)
#define SIM_OF_TENSOR_AND_SCALAR(Name, Scalar) \
    SIM_ELEMENTWISE(Name, UnaryRepeatParams, sim::bits_of(scalar), const LocalTensor<T>& src, Scalar scalar)
#define SIM_OF_ONE_TENSOR(Name) SIM_ELEMENTWISE(Name, UnaryRepeatParams, uint64_t(0), const LocalTensor<T>& src)

SIM_OF_TWO_TENSORS(Add)
SIM_OF_TWO_TENSORS(Sub)
SIM_OF_TWO_TENSORS(Mul)
SIM_OF_TWO_TENSORS(Div)
SIM_OF_TWO_TENSORS(Max)
SIM_OF_TWO_TENSORS(Min)
SIM_OF_TWO_TENSORS(And)
SIM_OF_TWO_TENSORS(Or)
SIM_OF_TWO_TENSORS(MulAddDst)
SIM_OF_TWO_TENSORS(FusedMulAdd)

SIM_OF_TENSOR_AND_SCALAR(Adds, sim::vec::ConvertedOn950<T>)
SIM_OF_TENSOR_AND_SCALAR(Muls, sim::vec::ConvertedOn950<T>)
SIM_OF_TENSOR_AND_SCALAR(Maxs, sim::vec::ConvertedOn950<T>)
SIM_OF_TENSOR_AND_SCALAR(Mins, sim::vec::ConvertedOn950<T>)
SIM_OF_TENSOR_AND_SCALAR(LeakyRelu, T)
SIM_OF_TENSOR_AND_SCALAR(Axpy, T)
SIM_OF_TENSOR_AND_SCALAR(ShiftLeft, T)
SIM_OF_TENSOR_AND_SCALAR(ShiftRight, T)

SIM_OF_ONE_TENSOR(Abs)
SIM_OF_ONE_TENSOR(Relu)
SIM_OF_ONE_TENSOR(Exp)
SIM_OF_ONE_TENSOR(Ln)
SIM_OF_ONE_TENSOR(Sqrt)
SIM_OF_ONE_TENSOR(Rsqrt)
SIM_OF_ONE_TENSOR(Reciprocal)
SIM_OF_ONE_TENSOR(Not)

#undef SIM_OF_ONE_TENSOR
#undef SIM_OF_TENSOR_AND_SCALAR
#undef SIM_OF_TWO_TENSORS
#undef SIM_ELEMENTWISE

}  // namespace AscendC

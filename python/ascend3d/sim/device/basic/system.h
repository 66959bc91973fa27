// Block indices, the workspace, tiling macros, small helpers and debugging aids.
#pragma once

#include <cstdio>

#include "basic/tensor.h"

namespace sim {

[[noreturn]] void trap(const char* reason);
void dump_tensor(Address address, Type type, uint32_t label, uint32_t count);

template <class T>
T read_tiling(const volatile void* source) {
    T tiling;
    load_tiling(&tiling, source, sizeof tiling);
    return tiling;
}

// printf's %f takes a half on the chip.
template <class T>
auto printable(T value) {
    if constexpr (std::is_same_v<T, half> || std::is_same_v<T, bfloat16_t>) {
        return float(value);
    } else {
        return value;
    }
}

}  // namespace sim

namespace AscendC {

constexpr int32_t ONE_BLK_SIZE = 32;
constexpr int32_t DEFAULT_C0_SIZE = 32;
constexpr int32_t BLOCK_CUBE = 16;
constexpr int32_t AIC = 1, AIV = 2;

inline int64_t GetBlockNum() { return sim::block_count(); }
inline int64_t GetSubBlockIdx() { return sim::sub_block_index(); }
inline int64_t GetSubBlockNum() { return sim::sub_block_count(); }
inline int64_t GetTaskRatio() { return sim::sub_block_count(); }
inline int64_t GetTaskRation() { return sim::sub_block_count(); }
inline int64_t GetBlockIdx() { return sim::core_index(); }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }

// A simulated core starts with its registers at their defaults.
inline void InitSocState() {}

// A launch passes the user's part of the workspace, as CANN's generated entry does.
inline GM_ADDR GetUserWorkspace(GM_ADDR workspace) { return workspace; }

template <class T, class U>
using IsSameType = std::is_same<T, U>;
template <bool condition, class T, class U>
using Conditional = std::conditional<condition, T, U>;

namespace Std {
using std::conditional, std::conditional_t, std::enable_if, std::enable_if_t, std::is_same, std::is_same_v;
}

constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }

[[noreturn]] inline void Trap() { sim::trap("Trap was called"); }

template <class... Values>
void printf(const char* format, Values... values) {
    std::printf(format, sim::printable(values)...);
}

template <class... Values>
void PRINTF(const char* format, Values... values) {
    printf(format, values...);
}

template <template <class> class Tensor, class T>
void DumpTensor(const Tensor<T>& tensor, uint32_t desc, uint32_t dumpSize) {
    sim::dump_tensor(tensor.address(), sim::type_of<T>(), desc, dumpSize);
}

}  // namespace AscendC

#define g_coreType (ASCEND_IS_AIV ? ::AscendC::AIV : ::AscendC::AIC)
#define ascendc_assert(condition, ...) ((condition) ? void() : ::sim::trap("the assertion " #condition " fails"))
#undef assert
#define assert(condition, ...) ascendc_assert(condition)
#define ASCENDC_ASSERT(condition, ...) ascendc_assert(condition)
#define ASSERT(condition) ascendc_assert(condition)

// The build defines TILING_KEY_VAR, and reads the kernel types from these two assertions.
#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#define KERNEL_TASK_TYPE_DEFAULT(type) static_assert(true, "sim task default " #type)
#define SIM_TASK_TYPE(key, type) static_assert(true, "sim task " #key " " #type)
#define KERNEL_TASK_TYPE(key, type) SIM_TASK_TYPE(key, type)

#define REGISTER_TILING_DEFAULT(type) using SimTilingData [[maybe_unused]] = type
#define REGISTER_TILING_FOR_TILINGKEY(condition, type) static_assert(sizeof(type) > 0)
#define REGISTER_NONE_TILING static_assert(true)
#define GET_TILING_DATA(name, pointer) GET_TILING_DATA_WITH_STRUCT(SimTilingData, name, pointer)
#define GET_TILING_DATA_WITH_STRUCT(type, name, pointer) type name = ::sim::read_tiling<type>(pointer)
#define GET_TILING_DATA_MEMBER(type, member, name, pointer) \
    auto name = ::sim::read_tiling<decltype(type::member)>((const uint8_t*)(pointer) + __builtin_offsetof(type, member))
#define GET_TILING_DATA_PTR_WITH_STRUCT(type, name, pointer) const type* name = reinterpret_cast<const type*>(pointer)

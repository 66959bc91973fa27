// How the API's inline wrappers name a place in one of a core's memories.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sim {

enum class Space : uint8_t { GM, UB, L1, L0A, L0B, L0C, BT };
constexpr int kSpaces = 7;
// The unit of alignment and of most strides, and one row of a fractal.
constexpr int kBlockBytes = 32;

// One word, as on the chip, so that handling tensors costs a kernel the scalar work that it would
// there. It is either a host pointer, or a buffer, an offset and the end of the owning tensor.
class Address {
public:
    static constexpr uint32_t kNoEnd = (1u << 24) - 1;

    constexpr Address() = default;
    // A `__gm__` pointer, or one that LocalTensor::GetPhyAddr returned.
    explicit Address(const volatile void* pointer) : bits_(reinterpret_cast<uintptr_t>(pointer)) {}
    constexpr Address(Space space, uint32_t offset, uint32_t end = kNoEnd)
        : bits_(uint64_t(space) << 60 | uint64_t(end) << 36 | offset) {}

    constexpr Address operator+(int64_t bytes) const {
        Address moved;
        moved.bits_ = bits_ + bytes;
        return moved;
    }

    // These three describe an on-chip address. `sim::resolve` makes one from a pointer.
    constexpr Space space() const { return Space(bits_ >> 60); }
    constexpr uint64_t offset() const { return bits_ & ((uint64_t(1) << 36) - 1); }
    constexpr uint32_t end() const { return bits_ >> 36 & kNoEnd; }

    constexpr uint64_t bits() const { return bits_; }

private:
    uint64_t bits_ = 0;
};

// A pointer argument of the C API: a byte offset into `space` cast to a pointer, or a real pointer.
Address in_space(Space space, const volatile void* pointer);

}  // namespace sim

// These take one cycle and leave no record: the call itself is counted as the kernel's scalar work.
#include "vector/scalar.h"

#include "runtime.h"

namespace sim::vec {
namespace {

void begin_bit_instruction(const char* name) {
    enter(name);
    require_architecture({2002, 2201, 3510});
}

}  // namespace

int64_t find_first_one(uint64_t value) {
    begin_bit_instruction("GetSFFValue");
    return value ? __builtin_ctzll(value) : -1;
}

int64_t count_ones(uint64_t value) {
    begin_bit_instruction("GetBitCount");
    return __builtin_popcountll(value);
}

int64_t count_leading_zeros(uint64_t value) {
    begin_bit_instruction("CountLeadingZero");
    return value ? __builtin_clzll(value) : 64;
}

int64_t count_sign_bits(int64_t value) {
    begin_bit_instruction("CountBitsCntSameAsSignBit");
    return value == 0 || value == -1 ? -1 : __builtin_clrsbll(value);
}

}  // namespace sim::vec

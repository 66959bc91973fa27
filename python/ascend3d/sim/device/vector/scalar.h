// The scalar unit's bit instructions, under their present names and those of CANN 8.
#pragma once

#include <cstdint>

namespace sim::vec {

int64_t find_first_one(uint64_t value);
int64_t count_ones(uint64_t value);
int64_t count_leading_zeros(uint64_t value);
int64_t count_sign_bits(int64_t value);

}  // namespace sim::vec

namespace AscendC {

template <int countValue>
int64_t GetSFFValue(uint64_t valueIn) {
    static_assert(countValue == 0 || countValue == 1);
    return sim::vec::find_first_one(countValue ? valueIn : ~valueIn);
}
template <int countValue>
int64_t GetBitCount(uint64_t valueIn) {
    static_assert(countValue == 0 || countValue == 1);
    return sim::vec::count_ones(countValue ? valueIn : ~valueIn);
}
inline int64_t CountLeadingZero(uint64_t valueIn) { return sim::vec::count_leading_zeros(valueIn); }
inline int64_t CountBitsCntSameAsSignBit(int64_t valueIn) { return sim::vec::count_sign_bits(valueIn); }

template <int countValue>
int64_t ScalarGetSFFValue(uint64_t valueIn) {
    return GetSFFValue<countValue>(valueIn);
}
template <int countValue>
int64_t ScalarGetCountOfValue(uint64_t valueIn) {
    return GetBitCount<countValue>(valueIn);
}
inline int64_t ScalarCountLeadingZero(uint64_t valueIn) { return CountLeadingZero(valueIn); }

}  // namespace AscendC

#include "numeric.h"

#include <cstring>

#if defined(__F16C__)
#include <immintrin.h>
#endif

namespace sim {
namespace {

template <class To, class From>
To bit_cast(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

#if defined(__F16C__)
inline float widen_half(uint16_t bits) { return _cvtsh_ss(bits); }
inline uint16_t narrow_half(float value) { return _cvtss_sh(value, _MM_FROUND_TO_NEAREST_INT); }
#elif defined(__aarch64__)
inline float widen_half(uint16_t bits) {
    __fp16 value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
}
inline uint16_t narrow_half(float value) {
    const __fp16 narrowed = value;
    uint16_t bits;
    std::memcpy(&bits, &narrowed, sizeof bits);
    return bits;
}
#else
inline float widen_half(uint16_t bits) {
    const uint32_t sign = uint32_t(bits & 0x8000) << 16, rest = uint32_t(bits & 0x7FFF) << 13;
    // Multiplying moves the exponent's bias, and normalises a subnormal.
    const uint32_t finite = bit_cast<uint32_t>(bit_cast<float>(rest) * 0x1p112f);
    return bit_cast<float>(sign | ((bits & 0x7C00) == 0x7C00 ? rest | 0x7F800000 : finite));
}

inline uint16_t narrow_half(float value) {
    const uint32_t sign = bit_cast<uint32_t>(value) >> 16 & 0x8000, size = bit_cast<uint32_t>(value) & 0x7FFFFFFF;
    if (size > 0x7F800000) return uint16_t(sign | 0x7E00);
    if (size >= bit_cast<uint32_t>(65520.0f)) return uint16_t(sign | 0x7C00);
    // At one half a float's last place is a subnormal half's, so the addition does the rounding.
    if (size < bit_cast<uint32_t>(0x1p-14f)) return uint16_t(sign | bit_cast<uint32_t>(bit_cast<float>(size) + 0.5f));
    return uint16_t(sign | (size - (112u << 23) + 0xFFF + (size >> 13 & 1)) >> 13);
}
#endif

inline float widen_bfloat16(uint16_t bits) { return bit_cast<float>(uint32_t(bits) << 16); }

inline uint16_t narrow_bfloat16(float value) {
    const uint32_t bits = bit_cast<uint32_t>(value);
    return uint16_t(value != value ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

}  // namespace

float half_to_float(uint16_t bits) noexcept { return widen_half(bits); }
uint16_t float_to_half(float value) noexcept { return narrow_half(value); }
float bfloat16_to_float(uint16_t bits) noexcept { return widen_bfloat16(bits); }
uint16_t float_to_bfloat16(float value) noexcept { return narrow_bfloat16(value); }

void widen(const half* source, float* destination, size_t count) {
    size_t index = 0;
#if defined(__F16C__)
    for (; index + 8 <= count; index += 8) {
        _mm256_storeu_ps(destination + index,
                         _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source + index))));
    }
#endif
    for (; index < count; ++index) destination[index] = widen_half(source[index].bits);
}

void narrow(const float* source, half* destination, size_t count) {
    size_t index = 0;
#if defined(__F16C__)
    for (; index + 8 <= count; index += 8) {
        _mm_storeu_si128(reinterpret_cast<__m128i*>(destination + index),
                         _mm256_cvtps_ph(_mm256_loadu_ps(source + index), _MM_FROUND_TO_NEAREST_INT));
    }
#endif
    for (; index < count; ++index) destination[index].bits = narrow_half(source[index]);
}

void widen(const bfloat16_t* source, float* destination, size_t count) {
    for (size_t index = 0; index < count; ++index) destination[index] = widen_bfloat16(source[index].bits);
}

void narrow(const float* source, bfloat16_t* destination, size_t count) {
    for (size_t index = 0; index < count; ++index) destination[index].bits = narrow_bfloat16(source[index]);
}

const char* name_of(Type type) {
    static const char* const kNames[] = {"int8_t",  "uint8_t",  "int16_t", "uint16_t",   "int32_t", "uint32_t",
                                         "int64_t", "uint64_t", "half",    "bfloat16_t", "float"};
    return kNames[int(type)];
}

}  // namespace sim

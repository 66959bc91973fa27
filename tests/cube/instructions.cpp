// Runs one cube instruction on buffers whose whole contents the test sets and reads back, so that
// no instruction is judged through another.
#include "c_api/asc_simd.h"
#include "kernel_operator.h"
#include "runtime.h"

using sim::Address;
using sim::Space;

constexpr uint64_t kImageBytes = 32 * 1024;
constexpr Space kSpaces[] = {Space::L1, Space::L0A, Space::L0B, Space::L0C, Space::BT};

// `images` holds each buffer's data, then its poison.
static void exchange(uint8_t* images, bool to_chip) {
    pipe_barrier(PIPE_ALL);
    for (Space space : kSpaces) {
        sim::begin(sim::Pipe::MTE2, "exchange");
        const uint64_t bytes = sim::capacity(space) < kImageBytes ? sim::capacity(space) : kImageBytes;
        const sim::Bytes chip = sim::write(Address(space, 0), {bytes});
        uint8_t* const data = sim::write(Address(images), {2 * kImageBytes}).data;
        std::memcpy(to_chip ? chip.data : data, to_chip ? data : chip.data, bytes);
        std::memcpy(to_chip ? chip.poison : data + kImageBytes, to_chip ? data + kImageBytes : chip.poison, bytes);
        images += 2 * kImageBytes;
    }
    pipe_barrier(PIPE_ALL);
}

enum Instruction { kNd2Nz, kDn2Nz, kAlign, kFill, kLoadA, kLoadBTransposed, kLoad3d, kBias, kMmad, kFixpipe };

template <class T>
static void execute(T* global, const int64_t* p) {
    T* const start = nullptr;
    switch (p[0]) {
        case kNd2Nz:
            asc_set_gm2l1_nz_para(p[1] | p[2] << 16 | p[3] << 32 | p[4] << 48);
            return asc_copy_gm2l1_nd2nz(start, global, p[5], 0, p[6], p[7], p[8], false);
        case kDn2Nz:
            asc_set_gm2l1_nz_para(p[1] | p[2] << 16 | p[3] << 32 | p[4] << 48);
            return asc_copy_gm2l1_dn2nz(start, global, p[5], 0, p[6], p[7], p[8], false);
        case kAlign:
            return asc_copy_gm2l1_align(start, global, p[1], p[2], 0, 0, false, 0, p[3], p[4]);
        case kFill:
            return asc_fill_l1(start, p[1], {uint64_t(p[2] | p[3] << 16 | p[4] << 32)});
        case kLoadA:
            return asc_copy_l12l0a(start, start, p[1], p[2], p[3], p[4], p[5], p[6]);
        case kLoadBTransposed:
            return asc_copy_l12l0b_transpose(start, start, p[1], p[2], p[3], p[4], p[5], p[6]);
        case kLoad3d: {
            const uint8_t pads[] = {uint8_t(p[3]), uint8_t(p[4]), uint8_t(p[5]), uint8_t(p[6])};
            AscendC::Load3DSetFMatrixCal(p[1], p[2], pads);
            AscendC::SetLoadDataRepeatWithStride({0, 1, 0, uint16_t(p[7])});
            asc_set_l13d_padding(p[8]);
            return asc_copy_l12l0a(start, start, p[9], p[10], p[11], p[12], p[13], p[14], p[15], p[16], p[17], p[18],
                                   false, false, false, false, p[19]);
        }
        case kBias:
            return asc_copy_l12bt(p[1], start, std::is_same_v<T, half>, 1, p[2], 0, 0);
        case kMmad:
            return asc_mmad(reinterpret_cast<float*>(p[1]), start, start, p[2], p[3], p[4], 0, p[5], p[6], p[7]);
        case kFixpipe:
            asc_set_l0c2gm_nz2nd(p[1], p[2], p[3]);
            asc_set_l0c2gm_channel_para(1ULL << 48);
            return asc_copy_l0c2gm(global, static_cast<float*>(nullptr), p[4], p[5], p[6], p[7], 0, 0, p[8], p[9],
                                   p[10], false, p[11], 0, 0, false, 0, false, false, false, p[12]);
    }
}

extern "C" __global__ __cube__ void probe(GM_ADDR images, GM_ADDR global, GM_ADDR parameters, int type) {
    const int64_t* const p = reinterpret_cast<int64_t*>(parameters);
    exchange(images, true);
    if (type == 0) execute(reinterpret_cast<half*>(global), p);
    if (type == 1) execute(reinterpret_cast<bfloat16_t*>(global), p);
    if (type == 2) execute(reinterpret_cast<float*>(global), p);
    exchange(images, false);
}

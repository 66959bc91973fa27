#include "vector/sort.h"

#include <algorithm>

#include "vector/lanes.h"

namespace sim::vec {
namespace {

constexpr Availability kSortable{kFloats, kFloats, 0, 0};
constexpr uint64_t kRecordBytes = 8;

// The vendor does not say where NaN sorts. Here it comes first, so that it disturbs nothing else.
bool comes_before(float score, float other) { return score > other || (score != score && other == other); }

float score_of(Bytes record, Type type) { return type == Type::F32 ? *record.as<float>() : float(*record.as<half>()); }

void merge_once(Type type, Bytes out, Bytes* heads, uint32_t* left, int queues) {
    uint64_t written = 0;
    bool scores_defined = true;
    for (;; ++written) {
        int best = -1;
        for (int i = 0; i < queues; ++i) {
            if (left[i] && (best < 0 || comes_before(score_of(heads[i], type), score_of(heads[best], type)))) best = i;
        }
        if (best < 0) break;
        scores_defined &= is_defined(heads[best], size_of(type));
        copy(out + written * kRecordBytes, heads[best], kRecordBytes);
        heads[best] = heads[best] + kRecordBytes;
        --left[best];
    }
    if (!scores_defined) mark_poisoned(out, written * kRecordBytes);
}

}  // namespace

void sort32(Type type, Address destination_address, Address scores_address, Address indices_address, int32_t repeats) {
    begin_vector("Sort32", type, kSortable);
    require_range("repeatTime", repeats, 0, 255);
    if (skip_empty(repeats)) return;
    const uint64_t size = size_of(type), count = 32 * repeats;
    const Place destination = place_of("dst", destination_address, {}, size);
    const Place source = place_of("src0", scores_address, {}, size), index = place_of("src1", indices_address, {}, 4);
    require_disjoint(destination.address, count * kRecordBytes, source.address, count * size);
    require_disjoint(destination.address, count * kRecordBytes, index.address, count * 4);
    const Bytes scores = read(source.address, {count * size}), indices = read(index.address, {count * 4});
    const Bytes records = write(destination.address, {count * kRecordBytes});
    const float* values = as_floats(scores.data, type, count, kWide0);
    mark_poisoned(records, count * kRecordBytes);
    for (uint64_t first = 0; first < count; first += 32) {
        if (!is_defined(scores + first * size, 32 * size)) continue;
        for (uint64_t i = first; i < first + 32; ++i) {
            uint64_t rank = first;
            for (uint64_t j = first; j < first + 32; ++j) {
                rank += j < i ? !comes_before(values[i], values[j]) : comes_before(values[j], values[i]);
            }
            copy(records + rank * kRecordBytes, scores + i * size, size);
            copy(records + rank * kRecordBytes + 4, indices + i * 4, 4);
        }
    }
    emit_vector(Op::Sort, type, repeats, destination.operand(), source.operand());
}

void merge(Type type, Address destination_address, const Address (&sources)[4], const AscendC::MrgSort4Info& info) {
    begin_vector("MrgSort", type, kSortable);
    if (info.validBit != 3 && info.validBit != 7 && info.validBit != 15) {
        fail(Rule::Unsupported, "validBit must be 3, 7 or 15, got %u", info.validBit);
    }
    if (info.ifExhaustedSuspension) fail(Rule::Unimplemented, "the simulator does not implement ifExhaustedSuspension");
    if (skip_empty(info.repeatTimes)) return;
    const int queues = __builtin_popcount(info.validBit);
    const Place destination = place_of("dst", destination_address, {}, 4);
    uint64_t bytes = 0;
    bool can_repeat = queues == 4;
    for (int i = 0; i < queues; ++i) {
        require_range("a queue's length", info.elementLengths[i], 0, 4095);
        const Address start = place_of("src", sources[i], {}, 4, kRecordBytes).address;
        can_repeat &= info.elementLengths[i] == info.elementLengths[0] && start.offset() == sources[0].offset() + bytes;
        bytes += info.elementLengths[i] * kRecordBytes;
    }
    const uint64_t repeats = can_repeat ? info.repeatTimes : 1;
    for (uint64_t repeat = 0; repeat < repeats; ++repeat) {
        Bytes heads[4];
        uint32_t left[4];
        for (int i = 0; i < queues; ++i) {
            left[i] = info.elementLengths[i];
            if (left[i] == 0) continue;
            const Address start = sources[i] + repeat * bytes;
            require_disjoint(destination.address, repeats * bytes, start, left[i] * kRecordBytes);
            heads[i] = read(start, {left[i] * kRecordBytes}, 1);
        }
        merge_once(type, write(destination.address + repeat * bytes, {bytes}, 1), heads, left, queues);
    }
    emit_vector(Op::Sort, type, ceil_div(repeats * bytes, kRepeatBytes), destination.operand());
}

}  // namespace sim::vec

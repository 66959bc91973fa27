#include "basic/system.h"

#include <cinttypes>

#include "runtime.h"

namespace sim {
namespace {

void print_element(Bytes element, Type type) {
    uint64_t bits = 0;
    std::memcpy(&bits, element.data, size_of(type));
    const int unused = 64 - 8 * size_of(type);
    if (!is_defined(element, size_of(type))) {
        std::printf("?");
    } else if (type >= Type::F16) {
        const uint16_t narrow = uint16_t(bits);
        std::printf("%g", type == Type::F32   ? *element.as<float>()
                          : type == Type::F16 ? half_to_float(narrow)
                                              : bfloat16_to_float(narrow));
    } else if (type == Type::I8 || type == Type::I16 || type == Type::I32 || type == Type::I64) {
        std::printf("%" PRId64, int64_t(bits << unused) >> unused);
    } else {
        std::printf("%" PRIu64, bits);
    }
}

}  // namespace

void trap(const char* reason) { fail(Rule::Crash, "%s", reason); }

// Looking must not change what the checker finds, so this is no instruction.
void dump_tensor(Address address, Type type, uint32_t label, uint32_t count) {
    enter("DumpTensor");
    const Bytes bytes = inspect(address, uint64_t(count) * size_of(type));
    std::printf("DumpTensor %u, block %" PRId64 ", %s: [", label, core_index(), name_of(type));
    for (uint32_t index = 0; index < count; ++index) {
        if (index) std::printf(", ");
        print_element(bytes + index * size_of(type), type);
    }
    std::printf("]\n");
}

}  // namespace sim

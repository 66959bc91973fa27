#include "c_api/vector_core.h"

#include "runtime.h"

namespace sim {
namespace {

const char* copy_name(bool inbound) { return inbound ? "asc_copy_gm2ub" : "asc_copy_ub2gm"; }

}  // namespace

void require_c_api(const char* name, bool computes) {
    enter(name);
    require_architecture({2201, 3510});
    if (computes) require_architecture({2201});
}

void copy_pointers(bool inbound, const void* destination, const void* source, uint32_t bytes) {
    require_c_api(copy_name(inbound));
    if (bytes % kBlockBytes) fail(Rule::Alignment, "size must be a multiple of 32, got %u", bytes);
    use_pointers();
    copy_elements(in_space(inbound ? Space::UB : Space::GM, destination),
                  in_space(inbound ? Space::GM : Space::UB, source), bytes, {Type::U8});
}

void copy_pointers(bool inbound, const void* destination, const void* source, Blocks arguments) {
    require_c_api(copy_name(inbound));
    if (architecture() == 3510)
        fail(Rule::Unimplemented, "the simulator implements the strided form only for the A2 and A3");
    require_range("n_burst", arguments.count, 1, 4095);
    require_range("len_burst", arguments.length, 1, 65535);
    use_pointers();
    copy_blocks(in_space(inbound ? Space::UB : Space::GM, destination),
                in_space(inbound ? Space::GM : Space::UB, source), arguments, {Type::U8});
}

}  // namespace sim

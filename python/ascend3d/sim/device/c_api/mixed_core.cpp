#include "c_api/mixed_core.h"

#include <algorithm>

#include "basic/copy.h"
#include "basic/sync.h"
#include "core/state.h"
#include "runtime.h"

namespace sim {
namespace {

constexpr uint64_t kRegisterBytes = 256;

struct VectorCore {
    uint32_t padding;
    bool in_function;
    int64_t scalar_steps;  // before the function, and not yet recorded
    uint32_t operations, stores;
    Operand first_store;
};

VectorCore& on_950(const char* name) {
    enter(name);
    require_architecture({3510});
    return core_state<VectorCore>();
}

VectorCore& in_function(const char* name) {
    VectorCore& state = on_950(name);
    if (!state.in_function) fail(Rule::Unimplemented, "the simulator implements register calls only in DSL kernels");
    return state;
}

}  // namespace

void copy_runs_to_ub(void* destination, const void* source, uint32_t runs, uint32_t bytes, uint64_t source_pitch,
                     uint32_t pitch, RunPadding padding) {
    uint64_t value = on_950("asc_copy_gm2ub_align").padding, defined = 0;
    begin(Pipe::MTE2, "asc_copy_gm2ub_align", Operands::Pointers);
    const uint64_t element = padding.element_bytes, left = padding.left * element, right = padding.right * element;
    require_range("n_burst", runs, 1, 4095);
    require_range("len_burst", bytes, 1, 2097151);
    require_range("the bytes of padding on a side", std::max(left, right), 0, kBlockBytes);
    // Runs that follow each other directly are padded only after the last.
    const bool packed = runs == 1 || (pitch == bytes && !left && !right);
    if (!packed && pitch % kBlockBytes) fail(Rule::Alignment, "dst_stride must be a multiple of 32, got %u", pitch);
    const uint64_t filled = left + (packed ? uint64_t(runs) * bytes : bytes);
    const Extent rows{round_up(filled + right, kBlockBytes), packed ? 1 : runs, pitch};
    if (rows.rows > 1 && pitch < rows.bytes) fail(Rule::Unsupported, "the runs overlap in UB");
    const Bytes from = read(Address(source), {bytes, runs, source_pitch});
    const Bytes to = write(in_space(Space::UB, destination), rows);
    for (uint64_t run = 0; run < runs; ++run) copy(to + (run * pitch + left), from + run * source_pitch, bytes);
    const Bytes constant{reinterpret_cast<uint8_t*>(&value), reinterpret_cast<uint8_t*>(&defined)};
    for (uint64_t row = 0; row < rows.rows; ++row) {
        const Bytes start = to + row * pitch, filler = padding.constant ? constant : start + left;
        repeat_element(start, filler, element, left);
        repeat_element(start + filled, filler, element, rows.bytes - filled);
    }
    emit(record::global(Op::GmToUb, Pipe::MTE2, device_address(Address(source)), bytes, runs, source_pitch,
                        padding.l2_cache_mode == kL2Disabled ? kBypassL2 : 0));
}

VectorFunction::VectorFunction() {
    VectorCore& state = on_950("__simd_vf__");
    state = {state.padding, true, core->steps - core->steps_at_last_record, 0, 0, {}};
}

VectorFunction::~VectorFunction() {
    begin(Pipe::V, "__simd_vf__", Operands::Pointers);
    VectorCore& state = core_state<VectorCore>();
    state.in_function = false;
    core->steps_at_last_record = core->steps - state.scalar_steps;
    // Stores and arithmetic issue side by side.
    emit(record::vector(Op::Duplicate, 2, std::max(state.operations, state.stores), state.first_store));
}

void duplicate_register(uint8_t* data, uint16_t bits) {
    ++in_function("asc_duplicate_scalar").operations;
    repeat_element(data, &bits, sizeof bits, kRegisterBytes);
}

void store_register(void* destination, const uint8_t* data) {
    VectorCore& state = in_function("asc_storealign");
    begin(Pipe::V, "asc_storealign", Operands::Pointers);
    const Address address = in_space(Space::UB, destination);
    const Bytes to = write(address, {kRegisterBytes});
    std::memcpy(to.data, data, kRegisterBytes);
    mark_defined(to, kRegisterBytes);
    if (state.stores++ == 0) state.first_store.address = address.offset();
}

}  // namespace sim

void asc_sync_intra_arrive(pipe_t pipe, uint64_t flag_id) { sim::intra_arrive(sim::Pipe(pipe), flag_id); }
void asc_sync_intra_wait(pipe_t pipe, uint64_t flag_id) { sim::intra_wait(sim::Pipe(pipe), flag_id); }

void asc_set_copy_pad_val(uint32_t value) {
    sim::on_950(__func__).padding = value;
    sim::configure(__func__);
}

void asc_copy_ub2l1(void* dst, void* src, uint32_t size) {
    using namespace sim;
    on_950(__func__);
    if (size % kBlockBytes) fail(Rule::Alignment, "size must be a multiple of 32, got %u", size);
    use_pointers();
    copy_elements(in_space(Space::L1, dst), in_space(Space::UB, src), size, {Type::U8});
}

// A core's on-chip buffers, and the check that conflicting accesses to them are synchronised.
//
// Each 32 B block holds the tick of its latest read and write by each pipe. A pipe whose latest
// access to the whole buffer is known to be done, which is the usual case, needs no search.
#include <cinttypes>

#include "basic/tensor.h"
#include "core/state.h"

namespace sim {
namespace {

// Each buffer sits amid a window of its own, so that a stray pointer is still traced to it.
constexpr size_t kWindowBytes = 8 << 20;
constexpr size_t kMarginBytes = 2 << 20;

// On the 950 the two vector cores of a block also write to its L1, and each has a history there.
constexpr int kHistories = kLanes + 2;

struct History {
    Tick latest;
    Tick* blocks;
};

struct Buffer {
    bool in_use;
    Bytes bytes;
    History history[2][kHistories];  // reads, then writes
};

// An instruction's accesses enter the history when the next begins, so that its own read does
// not hide an earlier one from its write.
struct Pending {
    History* history;
    Tick tick;
    uint64_t offset;
    Extent extent;
};
std::vector<Pending> pending;

}  // namespace

struct Buffers {
    uint8_t* windows;
    Tick acquired;
    Buffer buffers[kSpaces];
};

namespace {

std::vector<Buffers*> idle_buffers;

bool is_guest(Space space) {
    return space == Space::L1 && !core->has_cube && launch.architecture == 3510 && launch.cube_per_block;
}

Buffer& buffer_of(Space space) {
    Buffer& buffer = (is_guest(space) ? core->block_buffers : core->buffers)->buffers[int(space)];
    if (!buffer.in_use) mark_poisoned(buffer.bytes, capacity(space));
    buffer.in_use = true;
    return buffer;
}

template <class Visit>
void for_each_block_range(uint64_t offset, const Extent& extent, Visit visit) {
    for_each_run(extent, [&](uint64_t start, uint64_t bytes) {
        visit((offset + start) / kBlockBytes, (offset + start + bytes - 1) / kBlockBytes + 1);
    });
}

struct Conflict {
    Tick tick = 0;
    uint64_t block = 0;
    bool wrote = false;
};

// The tick up to which the accesses in one of a buffer's histories are done.
Tick done_in(int history, Space space) {
    const int lane = current_issue().lane;
    const bool from_guest = history >= kLanes;
    const int their_lane = from_guest ? lane_of(Pipe::MTE3) : history;
    if (from_guest || is_guest(space)) {
        const uint32_t owner =
            uint32_t(core->block) * launch.cores_per_block() + (from_guest ? history - kLanes + 1 : 0);
        if (owner != core->number) return std::max(core->block_buffers->acquired, remote_progress(owner, their_lane));
    }
    return needs_ordering(their_lane, lane) ? core->clocks[lane].done[their_lane] : now();
}

// The latest conflicting access that is not done. Waiting for it most likely covers the others.
Conflict find_conflict(const Buffer& buffer, Address address, const Extent& extent, bool writes) {
    const Clock& clock = core->clocks[current_issue().lane];
    const bool guest = is_guest(address.space());
    Conflict found;
    for (int index = 0; index < kHistories; ++index) {
        for (int wrote = writes ? 0 : 1; wrote < 2; ++wrote) {
            const History& history = buffer.history[wrote][index];
            if (history.latest <= (index < kLanes && !guest ? clock.done[index] : 0)) continue;
            const Tick done = done_in(index, address.space());
            if (history.latest <= std::max(done, found.tick)) continue;
            for_each_block_range(address.offset(), extent, [&](uint64_t first, uint64_t end) {
                Tick latest = 0;
                for (uint64_t block = first; block < end; ++block) latest = std::max(latest, history.blocks[block]);
                if (latest <= std::max(done, found.tick)) return;
                found = {latest,
                         uint64_t(std::find(history.blocks + first, history.blocks + end, latest) - history.blocks),
                         bool(wrote)};
            });
        }
    }
    return found;
}

uint32_t buffer_alignment(Space space) {
    return space == Space::L0A || space == Space::L0B ? 512 : space == Space::L0C || space == Space::BT ? 64 : 32;
}

}  // namespace

const char* name_of(Space space) {
    static const char* const kNames[kSpaces] = {"GM", "UB", "L1", "L0A", "L0B", "L0C", "the bias table"};
    return kNames[int(space)];
}

uint32_t capacity(Space space) {
    return (space == Space::UB ? core->has_vector : core->has_cube || is_guest(space)) ? launch.capacities[int(space)]
                                                                                       : 0;
}

// Ticks only grow, so the history left by an earlier core reads as long done.
Buffers* acquire_buffers() {
    if (!idle_buffers.empty()) {
        Buffers* reused = idle_buffers.back();
        idle_buffers.pop_back();
        reused->acquired = now();
        return reused;
    }
    auto* made = new Buffers{map_zeroes(kSpaces * kWindowBytes), now(), {}};
    for (int space = 1; space < kSpaces; ++space) {
        const size_t bytes = launch.capacities[space], blocks = bytes / kBlockBytes;
        Buffer& buffer = made->buffers[space];
        uint8_t* data = made->windows + space * kWindowBytes + kMarginBytes;
        // Off the data by part of a page, or the two would compete for the host's cache sets.
        buffer.bytes = {data, data + bytes + 4096 + 2048};
        auto* ticks = reinterpret_cast<Tick*>(buffer.bytes.poison + bytes + 4096);
        for (auto& histories : buffer.history) {
            for (History& history : histories) {
                history.blocks = ticks;
                ticks += blocks;
            }
        }
    }
    return made;
}

void release_buffers(Buffers* buffers) {
    commit_local_accesses();
    for (Buffer& buffer : buffers->buffers) buffer.in_use = false;
    idle_buffers.push_back(buffers);
}

bool locate_local(uintptr_t pointer, Address& found) {
    const uintptr_t distance = pointer - uintptr_t(core->buffers->windows);
    if (distance - kWindowBytes >= (kSpaces - 1) * kWindowBytes) return false;
    const Space space = Space(distance / kWindowBytes);
    const int64_t offset = int64_t(distance % kWindowBytes) - int64_t(kMarginBytes);
    if (offset < 0)
        fail(Rule::Bounds, "the address lies %" PRId64 " bytes before the start of %s", -offset, name_of(space));
    found = Address(space, uint32_t(offset));
    return true;
}

void commit_local_accesses() {
    for (const Pending& access : pending) {
        History& history = *access.history;
        const Tick tick = history.latest = access.tick;
        for_each_block_range(access.offset, access.extent, [&](uint64_t first, uint64_t end) {
            std::fill(history.blocks + first, history.blocks + end, tick);
        });
    }
    pending.clear();
}

Bytes access_local(Address address, const Extent& extent, uint32_t alignment, bool writes) {
    const Space space = address.space();
    Buffer& buffer = buffer_of(space);
    if (is_empty(extent)) return buffer.bytes;

    const char* verb = writes ? "writes" : "reads";
    const uint64_t offset = address.offset(), end = offset + span_of(extent);
    // Instructions move whole blocks, so a tensor owns all of its last one.
    const uint64_t tensor_end = (address.end() + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
    if (capacity(space) == 0) fail(Rule::Unsupported, "this core has no %s", name_of(space));
    if (end > capacity(space)) {
        fail(Rule::Bounds, "%s bytes %" PRIu64 " to %" PRIu64 " of %s, which has %u", verb, offset, end, name_of(space),
             capacity(space));
    }
    if (end > tensor_end) {
        fail(Rule::Bounds, "%s bytes %" PRIu64 " to %" PRIu64 " of %s, through a tensor that ends at %u", verb, offset,
             end, name_of(space), address.end());
    }
    if (alignment == kBufferAlignment) alignment = buffer_alignment(space);
    if (offset & (alignment - 1)) {
        fail(Rule::Alignment, "%s %s at byte %" PRIu64 ", which is not a multiple of %u", verb, name_of(space), offset,
             alignment);
    }

    // Each round fails, or inserts an automatic synchronisation.
    for (Conflict conflict; (conflict = find_conflict(buffer, address, extent, writes)).tick;) {
        require_ordered(conflict.tick, conflict.wrote, writes, name_of(space), conflict.block * kBlockBytes);
    }
    const int history = is_guest(space) ? kLanes + int(core->sub_block) : current_issue().lane;
    pending.push_back({&buffer.history[writes][history], now(), offset, extent});
    spend(extent.bytes * extent.rows * extent.planes / kBlockBytes);
    return buffer.bytes + offset;
}

Bytes inspect_local(Address address, uint64_t bytes) {
    if (address.offset() + bytes > capacity(address.space()))
        fail(Rule::Bounds, "reads past the end of %s", name_of(address.space()));
    return buffer_of(address.space()).bytes + address.offset();
}

void* host_pointer(Address address) noexcept { return buffer_of(address.space()).bytes.data + address.offset(); }

Address place(Space space, uint64_t offset, uint64_t bytes) {
    // Both halves of a mixed kernel may declare the other's tensors.
    const uint32_t size = launch.capacities[int(space)];
    if (offset + bytes > size) {
        fail(Rule::Capacity, "%" PRIu64 " bytes at offset %" PRIu64 " do not fit %s, which has %u on this chip", bytes,
             offset, name_of(space), size);
    }
    return Address(space, uint32_t(offset), uint32_t(offset + bytes));
}

Address part_of(Address whole, uint64_t offset, uint64_t bytes) {
    const uint64_t size = whole.end() - whole.offset();
    if (offset + bytes > size) {
        fail(Rule::Capacity, "%" PRIu64 " bytes at offset %" PRIu64 " do not fit a buffer of %" PRIu64, bytes, offset,
             size);
    }
    if (offset % kBlockBytes) fail(Rule::Alignment, "bufOffset must be a multiple of 32, got %" PRIu64, offset);
    return place(whole.space(), whole.offset() + offset, bytes);
}

}  // namespace sim

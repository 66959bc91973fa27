// The state of a launch, shared by the files of this folder only.
//
// Cores take turns on one thread and run in program order. Every instruction gets a tick from one
// launch-wide counter. A tick is a name, not a time: only synchronisation orders two instructions.
#pragma once

#include <algorithm>
#include <cstdio>
#include <vector>

#include "runtime.h"

namespace sim {

using Tick = uint32_t;

// A lane is a pipe's index in a clock.
constexpr int kLanes = 7;
constexpr int kScalarLane = 0;
constexpr int lane_of(Pipe pipe) { return pipe == Pipe::FIX ? 6 : int(pipe); }
constexpr Pipe pipe_of(int lane) { return lane == 6 ? Pipe::FIX : Pipe(lane); }
const char* name_of(Pipe pipe);

// What is certain to have finished before a pipe's next instruction starts.
struct Clock {
    Tick done[kLanes];  // this core's instructions on each pipe, up to this tick
    uint32_t remote;    // the same for other cores: an index kept by cross_core.cpp, or zero
};
uint32_t merge_remote(uint32_t first, uint32_t second);

inline void join(Clock& clock, const Clock& other) {
    for (int lane = 0; lane < kLanes; ++lane) clock.done[lane] = std::max(clock.done[lane], other.done[lane]);
    if (clock.remote != other.remote) clock.remote = merge_remote(clock.remote, other.remote);
}

// What a signal hands to the pipe that waits for it.
struct Token {
    Clock clock;
    uint32_t record;  // the Signal's position in its core's record
    uint32_t site;
};

enum class Effect : uint8_t {
    Plain,
    Atomic,
    CachedStore,  // a scalar store to GM that is still in the core's data cache
};

// What the checker remembers of each instruction.
struct Issue {
    uint32_t site : 26;
    uint32_t lane : 3;
    uint32_t on_pointers : 1;
    uint32_t effect : 2;
    uint32_t core;
};

struct Site {
    uintptr_t offset;  // in the kernel's library
    const char* name;
};

struct Buffers;

struct Core {
    uint32_t number;  // position among the launch's cores
    bool has_cube, has_vector;
    int64_t block, sub_block;

    Clock clocks[kLanes];
    Buffers* buffers;
    Buffers* block_buffers;  // of the block's first core, which is its cube core if it has one
    uint8_t* stack;

    struct Slot {
        const void* key;
        void* state;
        void (*destroy)(void*);
    };
    std::vector<Slot> slots;

    bool next_on_pointers = false;
    uint32_t site = 0;  // of the latest instruction
    int64_t steps = 0, steps_at_last_record = 0;
    uint32_t record_count = 0;
    std::vector<Instruction> unwritten_records;

    bool has(Pipe pipe) const;
};
constexpr size_t kStackBytes = 8 << 20;

struct Launch {
    const char* folder;  // holds the arguments, and receives the results
    int architecture;
    uint32_t capacities[kSpaces];
    uint32_t blocks, resident_blocks;
    uint32_t cube_per_block, vector_per_block;
    bool has_scheduler;  // the unit that passes flags between cores
    bool auto_sync;
    int64_t step_limit;
    uintptr_t image_start, image_end;  // the kernel's library in memory

    std::vector<Issue> issues;  // by tick
    std::vector<Site> sites;

    bool separate_cores() const { return architecture >= 2201; }
    uint32_t cores_per_block() const { return separate_cores() ? cube_per_block + vector_per_block : 1; }
    uint32_t core_count() const { return blocks * cores_per_block(); }
    bool is_cube(uint32_t core) const { return !separate_cores() || core % cores_per_block() < cube_per_block; }
    bool is_vector(uint32_t core) const { return !separate_cores() || !is_cube(core); }
    bool in_kernel(uintptr_t address) const { return address - image_start < image_end - image_start; }
};

extern Launch launch;
extern Core* core;  // the running one
inline Tick now() { return Tick(launch.issues.size() - 1); }
inline Issue& current_issue() { return launch.issues.back(); }

// Text for messages. Python turns "{0x...}" into a file and a line.
struct Text {
    char value[160];
};
Text describe_core(uint32_t number);
Text describe(Tick tick);
Text describe_site(uint32_t site);

// instruction.cpp
void spend(int64_t steps);  // counts towards the step limit, and is not scalar work
void write_records();
[[noreturn, gnu::format(printf, 3, 4)]] void fail_at(Rule rule, uintptr_t offset, const char* format, ...);
FILE* open_in_folder(const char* mode, const char* name, int64_t number = -1);
[[noreturn]] void abandon(const char* doing);  // the host failed, not the kernel
uint8_t* map_zeroes(size_t bytes);

// flags.cpp
Token signal(Pipe pipe);
void wait(Pipe pipe, const Token& token);
bool needs_ordering(int earlier_lane, int lane);
void drain();  // PipeBarrier<PIPE_ALL> without its record
// Fails unless the instruction at `earlier`, on any core, ends before the current one starts.
void require_ordered(Tick earlier, bool earlier_writes, bool writes, const char* where, uint64_t offset);
void require_flags_lowered();

// cross_core.cpp
// Up to which tick another core's instructions on a pipe are done before the current one starts.
Tick remote_progress(uint32_t other_core, int lane);
inline bool remote_is_done(Tick earlier) {
    return earlier <= remote_progress(launch.issues[earlier].core, launch.issues[earlier].lane);
}
void require_cross_core_flags_lowered();

// local_memory.cpp
Buffers* acquire_buffers();
void release_buffers(Buffers* buffers);
Bytes access_local(Address address, const Extent& extent, uint32_t alignment, bool writes);
Bytes inspect_local(Address address, uint64_t bytes);
bool locate_local(uintptr_t pointer, Address& found);
void commit_local_accesses();

// global_memory.cpp
enum class Role : char { Input = 'i', Output = 'o', InOut = 'u', Workspace = 'w' };
void* map_tensor(uint32_t argument, Role role, uint64_t bytes, uint32_t element_bytes, const char* name);
Bytes access_global(uintptr_t pointer, const Extent& extent, uint32_t alignment, bool writes, bool overhangs);
Bytes inspect_global(uintptr_t pointer, uint64_t bytes);
void save_outputs();

// scheduler.cpp
void run_cores(void (*kernel)());
void suspend();  // until another core calls `wake`
void wake(uint32_t number);

// The bytes from an extent's first to its last, or a huge number if that overflows.
inline uint64_t span_of(const Extent& extent) {
    using Wide = unsigned __int128;
    const Wide span =
        Wide(extent.planes - 1) * extent.plane_pitch + Wide(extent.rows - 1) * extent.pitch + extent.bytes;
    return uint64_t(std::min<Wide>(span, uint64_t(1) << 62));
}

inline bool is_empty(const Extent& extent) { return !extent.bytes || !extent.rows || !extent.planes; }

// Calls visit(offset, bytes) for each run of a non-empty extent, merging runs that touch.
template <class Visit>
void for_each_run(Extent extent, Visit visit) {
    if (extent.rows == 1 || extent.pitch <= extent.bytes) {
        extent = {(extent.rows - 1) * extent.pitch + extent.bytes, extent.planes, extent.plane_pitch};
        if (extent.pitch <= extent.bytes) extent = {(extent.rows - 1) * extent.pitch + extent.bytes};
    }
    for (uint64_t plane = 0; plane < extent.planes; ++plane) {
        for (uint64_t row = 0; row < extent.rows; ++row)
            visit(plane * extent.plane_pitch + row * extent.pitch, extent.bytes);
    }
}

}  // namespace sim

// Replays the records of a launch on the pipes of its cores.
//
// The scalar unit walks the record and hands each instruction to its pipe's queue. A pipe runs as
// far ahead as it can: it stops at a Wait whose Signal has no time yet, and at a transfer to or
// from global memory. Those transfers are served in order of time across all cores, which is how
// cores compete for bandwidth and share L2.
#include <algorithm>
#include <memory>
#include <queue>
#include <tuple>
#include <utility>
#include <vector>

#include "costs.h"
#include "memory.h"

namespace sim::timing {

constexpr int kPipes = 11;  // indexed by Pipe
constexpr int kScalar = static_cast<int>(Pipe::S);
constexpr int64_t kNone = -1;

struct Span {
    double start, end;
    uint32_t site;
    Op op;
    Pipe pipe;
};

// One block of the launch. sim/timing/replay.py mirrors this and Span.
struct Block {
    const Instruction* record;
    int64_t length;
    int64_t successor;  // the block that next runs on the same core, or kNone
    Span* spans;
    int64_t span_capacity;
    // Results.
    int64_t span_count;
    int64_t stopped_at;  // the instruction that has no cost or never ran, or kNone
    double start, end;
    double busy[kPipes];
};

enum Status { kFinished, kUncosted, kDeadlock };

namespace {

constexpr uint64_t kMaxDepth = 64;
constexpr double kMostRefund = 64;  // the calls of one long basic block

// Pairs each instruction under the unit flag with the latest one on the other pipe that used the
// same part of L0C.
class UnitFlags {
public:
    int64_t partner_of(const Instruction* record, uint32_t index) {
        const Instruction& instruction = record[index];
        if (!(instruction.flags & kUnitFlag)) return kNone;
        const bool is_mmad = instruction.op == Op::Mmad;
        int64_t partner = kNone;
        for (int64_t other : latest_[!is_mmad]) {
            const bool meet = is_mmad ? covers(instruction, record[other]) : covers(record[other], instruction);
            if (meet && other > partner) partner = other;
        }
        auto& own = latest_[is_mmad];
        const auto same = std::find_if(own.begin(), own.end(),
                                       [&](uint32_t other) { return record[other].sums == instruction.sums; });
        (same == own.end() ? own.emplace_back() : *same) = index;
        return partner;
    }

private:
    static bool covers(const Instruction& mmad, const Instruction& copy) {
        return copy.sums - mmad.sums < divide_up(mmad.mmad.m, 16) * divide_up(mmad.mmad.n, 16) * 1024;
    }

    std::vector<uint32_t> latest_[2];  // copies and Mmads, one for each address
};

struct Queue {
    struct Slot {
        uint32_t index;
        int64_t partner;  // the instruction that it follows under the unit flag, or kNone
        double time;      // of issue while the instruction is queued, then of its leaving
    };
    Slot slots[kMaxDepth] = {};
    uint64_t issued = 0, left = 0;
    double free = 0;  // when the next instruction may start
    double done = 0;  // when everything started so far has finished
    Port port;
    bool awaits_memory = false;

    bool empty() const { return issued == left; }
    Slot& head() { return slots[left % kMaxDepth]; }
};

struct Core {
    Block* block = nullptr;
    Queue pipes[kPipes];
    int64_t next = 0;
    double now = 0;  // the scalar unit's clock
    double refund = 0;
    double last_mmad = 0;
    UnitFlags unit_flags;
    bool running = false, at_sync = false;
    unsigned stalled = 0;            // one bit for each pipe with queued instructions
    std::vector<double> fired;       // by instruction; negative until the Signal has a time
    std::vector<uint32_t> watchers;  // cores that wait for one of this core's signals
    uint64_t data_cache[512] = {};   // direct-mapped lines of 64 B, as line number + 1
};

class Replay {
public:
    Replay(const Model& model, Block* blocks, size_t count, double* site_cycles, uint32_t sites)
        : model_(model),
          depth_(std::min(kMaxDepth, static_cast<uint64_t>(model.queue_depth))),
          costs_(model),
          memory_(model),
          cores_(count),
          site_cycles_(site_cycles),
          sites_(sites) {
        for (size_t at = 0; at < count; ++at) {
            cores_[at].block = &blocks[at];
            cores_[at].fired.assign(blocks[at].length, -1);
            cores_[at].running = true;
        }
        for (size_t at = 0; at < count; ++at) {
            if (blocks[at].successor != kNone) cores_[blocks[at].successor].running = false;
            if (cores_[at].running) ready_.push_back(at);
        }
    }

    Status run() {
        while (!uncosted_) {
            if (!ready_.empty()) {
                Core& core = cores_[ready_.back()];
                ready_.pop_back();
                advance(core);
            } else if (!transfers_.empty()) {
                serve_next_turn();
            } else if (!release_sync()) {
                return find_deadlock();
            }
        }
        return kUncosted;
    }

    double gm_bytes() const { return memory_.gm_bytes; }

private:
    uint32_t number(const Core& core) const { return static_cast<uint32_t>(&core - cores_.data()); }

    void advance(Core& core) {
        if (!core.running) return;
        for (bool moved = true; moved && !uncosted_;) {
            moved = false;
            for (unsigned rest = core.stalled; rest; rest &= rest - 1) {
                moved |= drain(core, __builtin_ctz(rest));
            }
            while (issue(core)) moved = true;
        }
        if (core.next == core.block->length && !core.stalled && !core.at_sync) finish(core);
    }

    void finish(Core& core) {
        core.running = false;
        core.block->end = idle_time(core);
        if (core.block->successor == kNone) return;
        Core& successor = cores_[core.block->successor];
        successor.running = true;
        successor.now = successor.block->start = core.block->end;
        ready_.push_back(number(successor));
    }

    static double idle_time(const Core& core) {
        double time = core.now;
        for (const Queue& queue : core.pipes) time = later(time, later(queue.free, queue.done));
        return time;
    }

    // Lets the scalar unit take its next instruction; false if it has to wait.
    bool issue(Core& core) {
        if (core.next == core.block->length || core.at_sync || core.stalled & 1 << kScalar) return false;
        const Instruction& instruction = core.block->record[core.next];
        const Op op = instruction.op;
        const int pipe = op < Op::Signal ? kScalar : static_cast<int>(instruction.pipe);
        if (pipe >= kPipes) return fail(core, core.next);
        Queue& queue = core.pipes[pipe];
        Queue& vector_pipe = core.pipes[static_cast<int>(Pipe::V)];
        const bool drains_core = op == Op::SyncAll || instruction.pipe == Pipe::All;
        if (drains_core && core.stalled) return false;
        if (op == Op::ReadVector && !vector_pipe.empty()) return false;
        if (queue.issued - queue.left == depth_) return false;

        const bool accesses = op >= Op::LoadUb && op <= Op::StoreGm;
        const double work = scalar_work(core, instruction, accesses);
        account(core, instruction, kScalar, core.now, core.now + work, Op::Scalar);
        core.now += work;
        const auto index = static_cast<uint32_t>(core.next++);

        if (drains_core) {
            core.now = idle_time(core);
            core.at_sync = op == Op::SyncAll;
            if (op == Op::Signal) fire(core, index, core.now);
            if (op != Op::Wait) return true;
        } else if (op == Op::ReadVector) {
            core.now = later(core.now, vector_pipe.done + model_.scalar_wake);
            return true;
        } else if (op == Op::FlushCache) {
            account(core, instruction, kScalar, core.now, core.now + model_.l2_latency, op);
            core.now += model_.l2_latency;
            std::fill(std::begin(core.data_cache), std::end(core.data_cache), 0);
            return true;
        } else if (op <= Op::StoreUb || (accesses && data_cache_holds(core, instruction))) {
            return true;
        }
        enqueue(core, drains_core ? kScalar : pipe, index);
        return true;
    }

    // The host spends instructions on calling the simulator that the chip does not. A basic block
    // reports its length before its calls are made, so each call is refunded from later work.
    double scalar_work(Core& core, const Instruction& instruction, bool accesses) const {
        const bool issues = !accesses && instruction.op != Op::Scalar;
        const double refund = std::min<double>(core.refund, instruction.scalar_ops);
        core.refund -= refund;
        if (instruction.op >= Op::Signal) core.refund = std::min(core.refund + model_.call_ops, kMostRefund);
        return (instruction.scalar_ops - refund) * model_.scalar_op + (accesses ? model_.scalar_access
                                                                       : issues ? model_.issue
                                                                                : 0);
    }

    void enqueue(Core& core, int pipe, uint32_t index) {
        Queue& queue = core.pipes[pipe];
        core.now = later(core.now, queue.slots[(queue.issued - depth_) % kMaxDepth].time);
        queue.slots[queue.issued++ % kMaxDepth] = {index, core.unit_flags.partner_of(core.block->record, index),
                                                   core.now};
        core.stalled |= 1u << pipe;
        drain(core, pipe);
    }

    static bool data_cache_holds(Core& core, const Instruction& instruction) {
        const uint64_t line = instruction.transfer.address / 64 + 1;
        return std::exchange(core.data_cache[line % std::size(core.data_cache)], line) == line;
    }

    // Runs the pipe's queued instructions as far as their times are known; true if any ran.
    bool drain(Core& core, int pipe) {
        Queue& queue = core.pipes[pipe];
        const uint64_t before = queue.left;
        while (!queue.empty() && !queue.awaits_memory && execute(core, pipe)) leave(core, pipe);
        return queue.left != before;
    }

    static void leave(Core& core, int pipe) {
        Queue& queue = core.pipes[pipe];
        ++queue.left;
        if (queue.empty()) core.stalled &= ~(1u << pipe);
        if (pipe == kScalar) core.now = later(core.now, queue.free);
    }

    bool execute(Core& core, int pipe) {
        Queue& queue = core.pipes[pipe];
        Queue::Slot& slot = queue.head();
        const Instruction& instruction = core.block->record[slot.index];
        if (slot.partner != kNone) {
            if (core.fired[slot.partner] < 0) return false;
            slot.time = later(slot.time, core.fired[slot.partner]);
        }
        const double start = slot.time = later(slot.time, queue.free);
        switch (instruction.op) {
            case Op::Signal:
                fire(core, slot.index, later(start, queue.done));
                return true;
            case Op::Wait: {
                const double raised = raised_at(core, instruction.wait, pipe);
                if (raised < 0) return false;
                queue.free = slot.time = later(start, raised);
                return true;
            }
            case Op::Barrier:
                queue.free = slot.time = later(start, queue.done);
                return true;
            case Op::LoadGm:
            case Op::StoreGm:
            case Op::GmToUb:
            case Op::GmToL1:
            case Op::GmToL1Nz:
            case Op::UbToGm:
            case Op::L0cToGm:
                queue.awaits_memory = true;
                queue.port.start = start;
                transfers_.emplace(start, number(core), pipe);
                return false;
            default: {
                const double cycles = costs_.occupancy(instruction);
                if (cycles < 0) return fail(core, slot.index);
                const double latency = instruction.op == Op::Mmad ? model_.mmad_latency : 0;
                if (instruction.op == Op::Mmad) core.last_mmad = cycles;
                occupy(core, instruction, pipe, start, {start + cycles, start + cycles + latency});
                return true;
            }
        }
    }

    void fire(Core& core, uint32_t index, double time) {
        core.fired[index] = time;
        ready_.insert(ready_.end(), core.watchers.begin(), core.watchers.end());
        core.watchers.clear();
    }

    // When the waiting pipe sees the signal; negative while that is not known.
    double raised_at(Core& core, const WaitFields& wait, int pipe) {
        if (wait.core != kThisCore && wait.core >= cores_.size()) return -1;
        Core& source = wait.core == kThisCore ? core : cores_[wait.core];
        if (wait.index >= source.fired.size()) return -1;
        const double fired = source.fired[wait.index];
        if (&source == &core) {
            return fired < 0 ? -1 : fired + (pipe == kScalar ? model_.scalar_wake : model_.signal_latency);
        }
        if (fired >= 0) return fired + model_.l2_latency;
        auto& watchers = source.watchers;
        if (std::find(watchers.begin(), watchers.end(), number(core)) == watchers.end()) {
            watchers.push_back(number(core));
        }
        return -1;
    }

    void serve_next_turn() {
        const auto [now, at, pipe] = transfers_.top();
        transfers_.pop();
        Core& core = cores_[at];
        Queue& queue = core.pipes[pipe];
        const Instruction& instruction = core.block->record[queue.head().index];
        if (!memory_.serve(instruction, now, queue.port)) {
            transfers_.emplace(queue.port.service.free, at, pipe);
            return;
        }
        Service service = queue.port.service;
        if (pipe == kScalar) service.free = service.done;
        occupy(core, instruction, pipe, queue.port.start, service);
        queue.awaits_memory = false;
        leave(core, pipe);
        advance(core);
    }

    void occupy(Core& core, const Instruction& instruction, int pipe, double start, Service service) {
        Queue& queue = core.pipes[pipe];
        // Overlapping instructions count once, as in the vendor's profiler.
        const double done = later(queue.done, service.done);
        account(core, instruction, pipe, later(start, queue.done), done, instruction.op);
        queue.free = service.free;
        queue.done = done;
        // Under the unit flag the other pipe follows block by block: it overlaps by one Mmad.
        if (instruction.flags & kUnitFlag) core.fired[queue.head().index] = later(start, service.free - core.last_mmad);
    }

    void account(Core& core, const Instruction& instruction, int pipe, double start, double end, Op op) {
        Block& block = *core.block;
        const uint32_t site = instruction.site < sites_ ? instruction.site : sites_;
        block.busy[pipe] += end - start;
        site_cycles_[size_t{site} * kPipes + pipe] += end - start;
        if (block.span_count == block.span_capacity || end <= start) return;
        // Unbroken scalar work is one span.
        for (int64_t back = 1; op == Op::Scalar && back <= 2 && back <= block.span_count; ++back) {
            Span& span = block.spans[block.span_count - back];
            if (span.op != op || span.end != start) continue;
            span.end = end;
            return;
        }
        block.spans[block.span_count++] = {start, end, site, op, static_cast<Pipe>(pipe)};
    }

    // Called when nothing else can move: every core that takes part has arrived.
    bool release_sync() {
        double last = -1;
        for (const Core& core : cores_) {
            if (core.at_sync) last = later(last, core.now);
        }
        for (Core& core : cores_) {
            if (!std::exchange(core.at_sync, false)) continue;
            const double end = last + model_.sync_all;
            account(core, core.block->record[core.next - 1], kScalar, last, end, Op::SyncAll);
            core.now = end;
            ready_.push_back(number(core));
        }
        return last >= 0;
    }

    Status find_deadlock() {
        for (Core& core : cores_) {
            if (!core.stalled) continue;
            core.block->stopped_at = core.pipes[__builtin_ctz(core.stalled)].head().index;
            return kDeadlock;
        }
        return kFinished;
    }

    bool fail(Core& core, int64_t index) {
        core.block->stopped_at = index;
        uncosted_ = true;
        return false;
    }

    using Transfer = std::tuple<double, uint32_t, int>;  // time of its next turn, core, pipe

    const Model& model_;
    const uint64_t depth_;
    Costs costs_;
    GlobalMemory memory_;
    std::vector<Core> cores_;
    std::vector<uint32_t> ready_;
    std::priority_queue<Transfer, std::vector<Transfer>, std::greater<>> transfers_;
    double* site_cycles_;
    const uint32_t sites_;
    bool uncosted_ = false;
};

}  // namespace

// `site_cycles` has kPipes zeros for each site, and for one more that stands for an unknown one.
extern "C" int replay(Lookup constants, const RepeatCycles* repeat_cycles, Block* blocks, size_t count,
                      double* site_cycles, uint32_t sites, double* gm_bytes) {
    const Model model{constants, repeat_cycles};
    const auto launch = std::make_unique<Replay>(model, blocks, count, site_cycles, sites);
    const Status status = launch->run();
    *gm_bytes = launch->gm_bytes();
    return status;
}

}  // namespace sim::timing

// Global memory as all cores share it: the L2 cache, its bandwidth and the bandwidth behind it.
#pragma once

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "model.h"

namespace sim::timing {

constexpr uint64_t kLineBytes = 512;    // L2 allocates lines, and a request stays within one
constexpr uint64_t kSectorBytes = 128;  // the least that a request moves

// A long transfer goes in turns of this size, so that cores share bandwidth rather than queue whole.
constexpr double kTurnBytes = 2048;

// How far a transfer has got.
struct Cursor {
    uint32_t row = 0, byte = 0;
};

// What one turn asks of the memory system.
struct Traffic {
    double rows = 0;  // that it starts
    double l2_bytes = 0;
    double gm_bytes = 0;
    double write_back_bytes = 0;
    double misses = 0;   // requests that go past L2
    double arrival = 0;  // when the lines that other transfers are still fetching arrive
};

// Write-back, fully associative, first in first out.
class L2Cache {
public:
    explicit L2Cache(const Model& model)
        : model_(model), capacity_(static_cast<size_t>(later(1, model.l2_bytes / kLineBytes))) {}

    Traffic take_turn(const TransferFields& transfer, Cursor& cursor, bool write, bool bypass) {
        Traffic traffic;
        fetched_.clear();
        while (cursor.row < transfer.rows && traffic.l2_bytes < kTurnBytes) {
            const uint64_t begin = transfer.address + cursor.row * transfer.pitch;
            const uint64_t end = begin + transfer.row_bytes, at = begin + cursor.byte;
            const uint64_t line_end = (at / kLineBytes + 1) * kLineBytes;
            const uint64_t stop = end < line_end ? end : line_end;
            const bool whole_lines = model_.unaligned_whole_lines && begin % kSectorBytes != 0 &&
                                     begin / kLineBytes != (end - 1) / kLineBytes;
            const unsigned first = at % kLineBytes / kSectorBytes;
            const unsigned last = (stop - 1) % kLineBytes / kSectorBytes;
            if (at < stop) request(at / kLineBytes, (2u << last) - (1u << first), write, bypass, whole_lines, traffic);
            traffic.rows += cursor.byte == 0;
            cursor = stop == end ? Cursor{cursor.row + 1, 0} : Cursor{cursor.row, uint32_t(stop - begin)};
        }
        return traffic;
    }

    // Tells the lines that the last turn fetched when their data is there.
    void deliver(double time) {
        for (uint32_t line : fetched_) lines_[line].arrival = static_cast<float>(time);
    }

private:
    struct Line {
        float arrival = 0;
        uint8_t valid = 0, dirty = 0;  // one bit per sector
    };
    static constexpr uint64_t kPageLines = 2048;

    static double bytes_of(unsigned sectors) {
        return kSectorBytes * ((sectors & 1) + (sectors >> 1 & 1) + (sectors >> 2 & 1) + (sectors >> 3));
    }

    void request(uint64_t number, unsigned sectors, bool write, bool bypass, bool whole_lines, Traffic& traffic) {
        traffic.l2_bytes += whole_lines ? kLineBytes : bytes_of(sectors);
        if (model_.l2_starts_warm && !bypass) return;
        const uint32_t index = find(number);
        Line& line = lines_[index];
        const unsigned absent = sectors & ~line.valid;
        if (write && bypass) {
            traffic.write_back_bytes += bytes_of(sectors);
        } else if (!write && absent) {
            traffic.gm_bytes += whole_lines ? kLineBytes : bytes_of(absent);
            traffic.misses += 1;
            if (!bypass) fetched_.push_back(index);
        } else if (!write) {
            traffic.arrival = later(traffic.arrival, line.arrival);
        }
        if (bypass) return;
        if (!line.valid) admit(index, traffic);
        line.valid |= sectors;
        if (write) line.dirty |= sectors;
    }

    void admit(uint32_t index, Traffic& traffic) {
        if (resident_.size() < capacity_) {
            resident_.push_back(index);
            return;
        }
        Line& victim = lines_[resident_[oldest_]];
        traffic.write_back_bytes += bytes_of(victim.dirty);
        victim = Line{};
        resident_[oldest_] = index;
        if (++oldest_ == capacity_) oldest_ = 0;
    }

    // Lines are kept in pages, so that memory follows what is touched and not the address range.
    uint32_t find(uint64_t number) {
        const uint64_t page = number / kPageLines;
        if (page != last_page_) {
            const auto [entry, added] = pages_.try_emplace(page, static_cast<uint32_t>(lines_.size()));
            if (added) lines_.resize(lines_.size() + kPageLines);
            last_page_ = page;
            last_page_start_ = entry->second;
        }
        return last_page_start_ + number % kPageLines;
    }

    const Model& model_;
    const size_t capacity_;
    std::vector<Line> lines_;
    std::vector<uint32_t> resident_, fetched_;
    std::unordered_map<uint64_t, uint32_t> pages_;
    size_t oldest_ = 0;
    uint64_t last_page_ = UINT64_MAX;
    uint32_t last_page_start_ = 0;
};

struct Service {
    double free;  // when the pipe can start its next transfer
    double done;  // when the data has arrived
};

// One pipe's port to global memory.
struct Port {
    Cursor cursor;
    double start = 0;       // of the transfer in progress
    Service service = {};   // of its turns so far
    double miss_clock = 0;  // a port keeps only so many requests outstanding past L2
};

class GlobalMemory {
public:
    explicit GlobalMemory(const Model& model) : model_(model), cache_(model) {}

    // Serves one turn, and returns whether it was the transfer's last. Calls come in order of
    // `now`, across all cores.
    bool serve(const Instruction& instruction, double now, Port& port) {
        const Op op = instruction.op;
        const bool write = op == Op::UbToGm || op == Op::L0cToGm;
        const double rate = op == Op::L0cToGm ? model_.fixpipe_rate : write ? model_.write_rate : model_.read_rate;
        const TransferFields transfer = merged(instruction.transfer);
        const double opening = port.cursor.row || port.cursor.byte ? 0 : model_.opening_bytes;
        const Traffic traffic = cache_.take_turn(transfer, port.cursor, write, instruction.flags & kBypassL2);
        // An atomic store also reads what it adds to.
        const double l2_bytes = traffic.l2_bytes * (instruction.flags & kAtomic ? 2 : 1);

        const double sent = now + traffic.rows * model_.row_start + l2_bytes / rate;
        const double latency = traffic.misses ? model_.gm_latency : model_.l2_latency;
        l2_clock_ = later(l2_clock_, now) + l2_bytes / model_.l2_bandwidth;
        double done = later(later(sent + latency, traffic.arrival), l2_clock_ + model_.l2_latency);
        if (traffic.misses) {
            port.miss_clock = later(port.miss_clock, now) + traffic.misses * model_.miss_gap;
            done = later(done, port.miss_clock);
        }
        if (traffic.gm_bytes || traffic.write_back_bytes) {
            const double bytes = traffic.gm_bytes + std::min(traffic.gm_bytes, opening) +
                                 traffic.write_back_bytes * model_.write_back_cost;
            gm_clock_ = later(gm_clock_, now) + bytes / model_.gm_bandwidth;
            done = later(done, gm_clock_ + latency);
        }
        cache_.deliver(done);
        gm_bytes += traffic.gm_bytes + traffic.write_back_bytes;

        // A busy memory system holds the pipe back: it runs at most one latency ahead of its data.
        port.service = {later(sent, done - model_.gm_latency), later(port.service.done, done)};
        if (port.cursor.row < transfer.rows) return false;
        if (!(instruction.flags & kContinues)) {
            port.service.free = later(port.service.free, port.start + model_.transfer_gap);
        }
        port.service.done = later(port.service.done, port.service.free);
        port.cursor = {};
        return true;
    }

    double gm_bytes = 0;

private:
    // Rows that follow each other without a gap are one burst.
    static TransferFields merged(const TransferFields& transfer) {
        const uint64_t bytes = uint64_t{transfer.rows} * transfer.row_bytes;
        if (transfer.pitch != transfer.row_bytes || bytes > UINT32_MAX) return transfer;
        return {transfer.address, 0, 1, static_cast<uint32_t>(bytes)};
    }

    const Model& model_;
    L2Cache cache_;
    double l2_clock_ = 0, gm_clock_ = 0;
};

}  // namespace sim::timing

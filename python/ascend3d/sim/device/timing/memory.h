// Global memory as all cores share it: the L2 cache, its bandwidth and the bandwidth behind it.
#pragma once

#include <unordered_map>
#include <vector>

#include "model.h"

namespace sim::timing {

constexpr uint64_t kLineBytes = 512;    // L2 allocates lines, and a request stays within one
constexpr uint64_t kSectorBytes = 128;  // the least that a request moves

// What one instruction asks of the memory system.
struct Traffic {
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

    Traffic access(const TransferFields& transfer, bool write, bool bypass) {
        Traffic traffic;
        fetched_.clear();
        for (uint64_t row = 0; row < transfer.rows; ++row) {
            const uint64_t begin = transfer.address + row * transfer.pitch;
            const uint64_t end = begin + transfer.row_bytes;
            const bool whole_lines = model_.unaligned_whole_lines && begin % kSectorBytes != 0 &&
                                     begin / kLineBytes != (end - 1) / kLineBytes;
            for (uint64_t at = begin; at < end;) {
                const uint64_t line_end = (at / kLineBytes + 1) * kLineBytes;
                const uint64_t stop = end < line_end ? end : line_end;
                const unsigned first = at % kLineBytes / kSectorBytes;
                const unsigned last = (stop - 1) % kLineBytes / kSectorBytes;
                request(at / kLineBytes, (2u << last) - (1u << first), write, bypass, whole_lines, traffic);
                at = stop;
            }
        }
        return traffic;
    }

    // Tells the lines that the last access fetched when their data is there.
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

class GlobalMemory {
public:
    explicit GlobalMemory(const Model& model) : model_(model), cache_(model) {}

    // Calls come in order of `start`, across all cores. `miss_clock` is the pipe's own: it can keep
    // only so many requests outstanding past L2.
    Service serve(const Instruction& instruction, double start, double& miss_clock) {
        const Op op = instruction.op;
        const bool write = op == Op::UbToGm || op == Op::L0cToGm;
        const double rate = op == Op::L0cToGm ? model_.fixpipe_rate : write ? model_.write_rate : model_.read_rate;
        const TransferFields transfer = merged(instruction.transfer);
        const Traffic traffic = cache_.access(transfer, write, instruction.flags & kBypassL2);
        // An atomic store also reads what it adds to.
        const double l2_bytes = traffic.l2_bytes * (instruction.flags & kAtomic ? 2 : 1);

        const double gap = instruction.flags & kContinues ? 0 : model_.transfer_gap;
        const double sent = start + later(gap, transfer.rows * model_.row_start + l2_bytes / rate);
        const double latency = traffic.misses ? model_.gm_latency : model_.l2_latency;
        double done = later(sent + latency, traffic.arrival);

        l2_clock_ = later(l2_clock_, start) + l2_bytes / model_.l2_bandwidth;
        done = later(done, l2_clock_ + model_.l2_latency);
        if (traffic.misses) {
            miss_clock = later(miss_clock, start) + traffic.misses * model_.miss_gap;
            done = later(done, miss_clock);
        }
        if (traffic.gm_bytes || traffic.write_back_bytes) {
            const double opening =
                traffic.gm_bytes < model_.short_transfer_bytes ? traffic.gm_bytes : model_.short_transfer_bytes;
            const double bytes = traffic.gm_bytes + opening + traffic.write_back_bytes * model_.write_back_cost;
            gm_clock_ = later(gm_clock_, start) + bytes / model_.gm_bandwidth;
            done = later(done, gm_clock_ + latency);
        }
        cache_.deliver(done);
        gm_bytes += traffic.gm_bytes + traffic.write_back_bytes;
        // A busy memory system holds the pipe back: it runs at most one latency ahead of its data.
        return {later(sent, done - model_.gm_latency), done};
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

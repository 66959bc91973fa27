// The timing model's constants. sim/timing/model.py defines them, with their meaning and source.
#pragma once

#include <cstdint>

#include "../record.h"

namespace sim::timing {

// Python answers by name, so that the two sides share no field order.
using Lookup = double (*)(const char* name);

// A row of the vector throughput table: cycles per repeat, negative where the chip has no figure.
struct RepeatCycles {
    double narrow, float32, int32;
};

struct Model {
    Lookup get;
    const RepeatCycles* repeat_cycles;  // by Op

#define CONSTANT(name) const double name = get(#name)
    CONSTANT(scalar_op);
    CONSTANT(call_ops);
    CONSTANT(issue);
    CONSTANT(scalar_access);
    CONSTANT(queue_depth);
    CONSTANT(signal_latency);
    CONSTANT(scalar_wake);
    CONSTANT(sync_all);
    CONSTANT(vector_start);
    CONSTANT(register_vectors);
    CONSTANT(read_write_conflict);
    CONSTANT(mmad_latency);
    CONSTANT(mmad_k_float32);
    CONSTANT(load_start);
    CONSTANT(l0a_rate);
    CONSTANT(l0b_rate);
    CONSTANT(bias_rate);
    CONSTANT(l0c_rate);
    CONSTANT(read_rate);
    CONSTANT(write_rate);
    CONSTANT(fixpipe_rate);
    CONSTANT(transfer_gap);
    CONSTANT(row_start);
    CONSTANT(miss_gap);
    CONSTANT(l2_latency);
    CONSTANT(gm_latency);
    CONSTANT(l2_bytes);
    CONSTANT(l2_starts_warm);
    CONSTANT(l2_bandwidth);
    CONSTANT(gm_bandwidth);
    CONSTANT(opening_bytes);
    CONSTANT(write_back_cost);
    CONSTANT(unaligned_whole_lines);
#undef CONSTANT
};

inline double later(double a, double b) { return a > b ? a : b; }
inline uint64_t divide_up(uint64_t a, uint64_t b) { return (a + b - 1) / b; }

}  // namespace sim::timing

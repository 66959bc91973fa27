// Flags, barriers, mutexes and synchronisation between cores.
#pragma once

#include "basic/tensor.h"

namespace sim {

void lock(Pipe pipe, int id, bool blocking);
void unlock(Pipe pipe, int id, bool blocking);
void sync_all(bool vector_only);
void sync_all_in_software(Address global, Address local, int32_t used_cores);
void cross_core_set(int mode, Pipe pipe, int id);
void cross_core_wait(int mode, Pipe pipe, int id);
// Mode 4: between a cube core and one vector core of its block. Only `pipe` waits.
void intra_arrive(Pipe pipe, int id);
void intra_wait(Pipe pipe, int id);

}  // namespace sim

namespace AscendC {

// An event's value holds its source pipe and its target pipe.
enum class HardEvent : uint8_t {
#define SIM_EVENT(source, target) source##_##target = PIPE_##source << 4 | PIPE_##target
#define SIM_EVENTS(first, second) SIM_EVENT(first, second), SIM_EVENT(second, first)
    SIM_EVENTS(S, V),
    SIM_EVENTS(S, MTE2),
    SIM_EVENTS(S, MTE3),
    SIM_EVENTS(V, M),
    SIM_EVENTS(V, MTE1),
    SIM_EVENTS(V, MTE2),
    SIM_EVENTS(V, MTE3),
    SIM_EVENTS(M, MTE1),
    SIM_EVENTS(M, MTE2),
    SIM_EVENTS(M, FIX),
    SIM_EVENTS(MTE1, MTE2),
    SIM_EVENTS(MTE1, MTE3),
    SIM_EVENTS(MTE1, FIX),
    SIM_EVENTS(MTE2, MTE3),
    SIM_EVENTS(MTE2, FIX),
    SIM_EVENT(V, V),
    SIM_EVENT(M, S),
    SIM_EVENT(FIX, S),
    SIM_EVENT(FIX, MTE3),
    SIM_EVENT(FIX, FIX),
#undef SIM_EVENTS
#undef SIM_EVENT
};

using TEventID = int8_t;

}  // namespace AscendC

namespace sim {

constexpr Pipe source_of(AscendC::HardEvent event) { return Pipe(uint8_t(event) >> 4); }
constexpr Pipe target_of(AscendC::HardEvent event) { return Pipe(uint8_t(event) & 15); }

}  // namespace sim

namespace AscendC {

template <HardEvent event>
void SetFlag(int32_t eventID) {
    sim::set_flag(sim::source_of(event), sim::target_of(event), eventID);
}

template <HardEvent event>
void WaitFlag(int32_t eventID) {
    sim::wait_flag(sim::source_of(event), sim::target_of(event), eventID);
}

template <pipe_t pipe>
void PipeBarrier() {
    sim::pipe_barrier(sim::Pipe(pipe));
}

template <pipe_t source, pipe_t target>
struct TQueSync {
    void SetFlag(TEventID id) const { sim::set_flag(sim::Pipe(source), sim::Pipe(target), id); }
    void WaitFlag(TEventID id) const { sim::wait_flag(sim::Pipe(source), sim::Pipe(target), id); }
};

using MutexID = uint8_t;

struct Mutex {
    template <pipe_t pipe>
    static void Lock(MutexID id) {
        sim::lock(sim::Pipe(pipe), id, true);
    }
    template <pipe_t pipe>
    static void Unlock(MutexID id) {
        sim::unlock(sim::Pipe(pipe), id, true);
    }
};

template <bool isAIVOnly = true>
void SyncAll() {
    sim::sync_all(isAIVOnly);
}

template <bool isAIVOnly = true>
void SyncAll(const GlobalTensor<int32_t>& gmWorkspace, const LocalTensor<int32_t>& ubWorkspace, int32_t usedCores = 0) {
    static_assert(isAIVOnly, "the software form of SyncAll is for vector cores only");
    sim::sync_all_in_software(gmWorkspace.address(), ubWorkspace.address(), usedCores);
}

template <uint8_t modeId, pipe_t pipe>
void CrossCoreSetFlag(uint16_t flagId) {
    sim::cross_core_set(modeId, sim::Pipe(pipe), flagId);
}

template <uint8_t modeId = 0, pipe_t pipe = PIPE_S>
void CrossCoreWaitFlag(uint16_t flagId) {
    sim::cross_core_wait(modeId, sim::Pipe(pipe), flagId);
}

enum class CacheLine : uint64_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint64_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

template <class T, CacheLine entireType>
void DataCacheCleanAndInvalid(const GlobalTensor<T>& dst) {
    sim::flush_data_cache(dst.address(), entireType == CacheLine::ENTIRE_DATA_CACHE);
}

#if __NPU_ARCH__ >= 2201
template <class T, CacheLine entireType, DcciDst dcciDst>
void DataCacheCleanAndInvalid(const GlobalTensor<T>& dst) {
    static_assert(dcciDst == DcciDst::CACHELINE_ALL || dcciDst == DcciDst::CACHELINE_OUT,
                  "the simulator does not implement this DcciDst");
    DataCacheCleanAndInvalid<T, entireType>(dst);
}
#endif

}  // namespace AscendC

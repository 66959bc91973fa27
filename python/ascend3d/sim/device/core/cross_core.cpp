// Synchronisation between cores: SyncAll and the cross-core flags.
#include <map>

#include "basic/sync.h"
#include "core/state.h"

namespace sim {
namespace {

constexpr size_t kMostRaised = 15;
constexpr int kCrossCoreIds = 16;
// Towards the step limit: every core takes a turn for each round of an endless loop.
constexpr int64_t kStepsPerRendezvous = 8192;

// What is done on other cores, sorted by core. Clocks share these by index, and none ever changes.
struct Progress {
    uint32_t core;
    Tick done[kLanes];
    bool operator==(const Progress& other) const { return std::memcmp(this, &other, sizeof other) == 0; }
};
using Snapshot = std::vector<Progress>;
std::vector<Snapshot> snapshots(1);

void add(Snapshot& snapshot, const Progress& progress) {
    const auto place = std::partition_point(snapshot.begin(), snapshot.end(),
                                            [&](const Progress& each) { return each.core < progress.core; });
    if (place == snapshot.end() || place->core != progress.core) {
        snapshot.insert(place, progress);
        return;
    }
    for (int lane = 0; lane < kLanes; ++lane) place->done[lane] = std::max(place->done[lane], progress.done[lane]);
}

struct Arrival {
    uint32_t core;
    Token token;
};

// All that the arrivals knew to be done, their own work included.
uint32_t combine(const std::vector<Arrival>& arrivals) {
    uint32_t known = 0;
    for (const Arrival& arrival : arrivals) known = merge_remote(known, arrival.token.clock.remote);
    Snapshot snapshot = snapshots[known];
    for (const Arrival& arrival : arrivals) {
        Progress progress{arrival.core, {}};
        std::copy_n(arrival.token.clock.done, kLanes, progress.done);
        add(snapshot, progress);
    }
    snapshots.push_back(std::move(snapshot));
    return uint32_t(snapshots.size() - 1);
}

// Holds back the scalar unit, and with it every later instruction.
void learn(uint32_t snapshot) {
    Clock& clock = core->clocks[kScalarLane];
    clock.remote = merge_remote(clock.remote, snapshot);
}

void require_all_resident() {
    if (launch.blocks <= launch.resident_blocks) return;
    fail(Rule::Hang, "waits for all %u blocks, but the chip runs only %u at a time", launch.blocks,
         launch.resident_blocks);
}

void rendezvous(uint32_t participants) {
    static std::vector<Arrival> arrivals;
    static uint32_t latest = 0;
    require_all_resident();
    spend(kStepsPerRendezvous);
    drain();
    emit(record::plain(Op::SyncAll));
    arrivals.push_back({core->number, {core->clocks[kScalarLane], 0, core->site}});
    if (arrivals.size() == participants) {
        latest = combine(arrivals);
        for (const Arrival& arrival : arrivals) wake(arrival.core);
        arrivals.clear();
    } else {
        for (const uint32_t before = latest; latest == before;) suspend();
    }
    // It includes all that this core knew.
    for (Clock& clock : core->clocks) clock.remote = latest;
}

struct Delivery {
    uint32_t snapshot;
    std::vector<Arrival> senders;
};

// Keyed by core and flag id, and for `sent` by mode too.
std::map<uint64_t, std::vector<Token>> sent;
std::map<uint64_t, std::vector<Delivery>> delivered;
uint64_t key_of(uint32_t number, int id, int mode = 0) { return uint64_t(number) << 16 | id << 8 | mode; }

// The cores from `first` to `end` that are of one kind.
std::vector<uint32_t> cores_in(uint32_t first, uint32_t end, bool cube) {
    std::vector<uint32_t> found;
    for (uint32_t number = first; number < end; ++number) {
        if (launch.is_cube(number) == cube) found.push_back(number);
    }
    return found;
}

}  // namespace

uint32_t merge_remote(uint32_t first, uint32_t second) {
    if (first == second || !second) return first;
    if (!first) return second;
    static uint32_t last_first = 0, last_second = 0, merged = 0;
    if (first == last_first && second == last_second) return merged;
    Snapshot both = snapshots[first];
    for (const Progress& progress : snapshots[second]) add(both, progress);
    merged = both == snapshots[first] ? first : both == snapshots[second] ? second : uint32_t(snapshots.size());
    if (merged == snapshots.size()) snapshots.push_back(std::move(both));
    last_first = first;
    last_second = second;
    return merged;
}

bool remote_is_done(Tick earlier) {
    const Issue issue = launch.issues[earlier];
    const Snapshot& snapshot = snapshots[core->clocks[current_issue().lane].remote];
    const auto place = std::partition_point(snapshot.begin(), snapshot.end(),
                                            [&](const Progress& each) { return each.core < issue.core; });
    return place != snapshot.end() && place->core == issue.core && earlier <= place->done[issue.lane];
}

void sync_all(bool vector_only) {
    enter("SyncAll");
    require_architecture({2201, 3510}, "the hardware form of SyncAll; pass it its two workspaces");
    if (vector_only && !core->has_vector) return;
    rendezvous(vector_only ? launch.blocks * launch.vector_per_block : launch.core_count());
}

void sync_all_in_software(Address global, Address local, int32_t used_cores) {
    if (!core->has_vector) return;
    const uint32_t all = launch.blocks * std::max(launch.vector_per_block, 1u);
    const uint32_t participants = used_cores ? used_cores : all;
    const uint64_t bytes = uint64_t(participants) * 32;
    // The vendor's implementation starts by draining the core.
    drain();
    begin(Pipe::MTE2, "SyncAll");
    require_range("usedCores", used_cores, 0, all);
    if (core_index() >= participants) {
        fail(Rule::Unsupported, "this core is not one of the %u that usedCores names", participants);
    }
    require_space(local, Space::UB, "ubWorkspace");
    mark_poisoned(write(local, {bytes}), bytes);
    const Bytes counters = inspect(global, bytes);
    require_defined(counters, bytes, "gmWorkspace, which must start as zeros,");
    if (std::any_of(counters.data, counters.data + bytes, [](uint8_t value) { return value != 0; })) {
        fail(Rule::Synchronisation, "gmWorkspace must start as zeros");
    }
    rendezvous(participants);
}

void cross_core_set(int mode, Pipe pipe, int id) {
    enter("CrossCoreSetFlag");
    require_architecture({2201, 3510});
    if (mode == 4 && architecture() == 3510) fail(Rule::Unimplemented, "the simulator does not implement mode 4");
    require_range("modeId", mode, 0, 2);
    if (pipe == Pipe::S || pipe == Pipe::All || !core->has(pipe))
        fail(Rule::Unsupported, "this core cannot signal from the %s pipe", name_of(pipe));
    if (mode == 0) require_all_resident();
    id %= kCrossCoreIds;
    spend(kStepsPerRendezvous);
    sent[key_of(core->number, id, mode)].push_back(signal(pipe));

    const uint32_t first = mode == 0 ? 0 : uint32_t(core->block) * launch.cores_per_block();
    const uint32_t end = mode == 0 ? launch.core_count() : first + launch.cores_per_block();
    const std::vector<uint32_t> senders = cores_in(first, end, core->has_cube);
    for (const uint32_t sender : senders) {
        if (sent[key_of(sender, id, mode)].empty()) return;
    }
    Delivery delivery;
    for (const uint32_t sender : senders) {
        std::vector<Token>& tokens = sent[key_of(sender, id, mode)];
        delivery.senders.push_back({sender, tokens.front()});
        tokens.erase(tokens.begin());
    }
    delivery.snapshot = combine(delivery.senders);
    for (const uint32_t receiver : mode == 2 ? cores_in(first, end, !core->has_cube) : senders) {
        delivered[key_of(receiver, id)].push_back(delivery);
        wake(receiver);
    }
}

void cross_core_wait(int id) {
    enter("CrossCoreWaitFlag");
    require_architecture({2201, 3510});
    std::vector<Delivery>& deliveries = delivered[key_of(core->number, id % kCrossCoreIds)];
    while (deliveries.empty()) suspend();
    if (deliveries.size() > kMostRaised) {
        fail(Rule::Synchronisation, "flag %d can be raised %zu times before this wait, and counts only to %zu", id,
             deliveries.size(), kMostRaised);
    }
    learn(deliveries.front().snapshot);
    for (const Arrival& sender : deliveries.front().senders) {
        if (sender.core == core->number) join(core->clocks[kScalarLane], sender.token.clock);
        emit(record::wait(Pipe::S, sender.token.record, sender.core));
    }
    deliveries.erase(deliveries.begin());
}

void require_cross_core_flags_lowered() {
    const auto blame = [](const Token& token) {
        fail_at(Rule::Synchronisation, launch.sites[token.site].offset,
                "CrossCoreSetFlag: no CrossCoreWaitFlag matches it");
    };
    for (const auto& [key, tokens] : sent) {
        if (!tokens.empty()) blame(tokens.front());
    }
    for (const auto& [key, deliveries] : delivered) {
        if (!deliveries.empty()) blame(deliveries.front().senders.front().token);
    }
}

}  // namespace sim

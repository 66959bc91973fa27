// FurthestPointSample's tiling: one core a cloud, or teams that pick in rounds, whichever is estimated faster.
#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "../../op_kernel/furthest_point_sample/furthest_point_sample_tiling_data.h"
#include "../tiling.h"

namespace ascend3d::furthest_point_sample {
namespace {

constexpr int64_t BLOCK = 8;
constexpr int64_t REPEAT = 64;
constexpr int64_t MAX_POINTS = int64_t(1) << 30;  // so that an index, as the bits of a float, can be sorted

struct Plan {
    FurthestPointSampleTilingData data;
    uint64_t key;
    int64_t teams;
    double cycles;
};

// Cycles to start a vector instruction, and for a round trip through memory with a barrier.
struct Costs {
    double call, meeting;
};

Costs CostsOn(Architecture architecture) {
    return architecture == Architecture::ASCEND_950 ? Costs{40, 2400} : Costs{22, 1200};
}

void CutIntoTiles(FurthestPointSampleTilingData& data, int64_t largestTile) {
    const int64_t slice = CeilDiv(std::max(data.points, 1), data.teamSize);
    data.tiles = CeilDiv(slice, largestTile);
    data.tile = CeilDiv(slice, data.tiles * REPEAT) * REPEAT;
}

// Cycles for each repeat of a slice: to compute a distance and keep the lesser, to rank, and to fetch a tile.
constexpr double APPROACH = 14, RANK = 45, FETCH = 25;

Plan PickByPick(FurthestPointSampleTilingData data, const Platform& platform) {
    constexpr int64_t OTHER_BYTES = 48 * 1024;  // the kernel's own, and what Select reserves
    constexpr int64_t MOST_REPEATS = 255;
    const int64_t fitting = (platform.ubBytes - OTHER_BYTES) / (TILE_PLANES * sizeof(float) * REPEAT);
    data.teamSize = 1;
    CutIntoTiles(data, std::min(fitting, MOST_REPEATS) * REPEAT);
    // On the older chips each core writes at least a block, or one core writes everything.
    const int64_t cloudsPerCore =
        platform.architecture < Architecture::ASCEND_910B ? CeilDiv(BLOCK, std::max(data.picks, 1)) : 1;
    const int64_t cores = std::clamp<int64_t>(data.clouds / cloudsPerCore, 1, platform.vectorCores);
    const double perRepeat = APPROACH + 3 + (data.tiles > 1 ? FETCH : 0);
    const double perTile =
        (8 * CeilDiv(data.tile, DISTANCES) + 12) * CostsOn(platform.architecture).call + data.tile / REPEAT * perRepeat;
    return {data, PICK_BY_PICK, cores, CeilDiv(data.clouds, cores) * (data.picks - 1.0) * data.tiles * perTile};
}

Plan InRounds(FurthestPointSampleTilingData data, const Platform& platform, int64_t teamSize) {
    data.teamSize = teamSize;
    CutIntoTiles(data, MAX_ROUNDS_TILE);
    // Enough offers that the contenders seldom include any core's last, and a whole number of sort runs.
    data.offers = BLOCK;
    while (data.offers < CONTENDERS && (teamSize * data.offers < 4 * CONTENDERS || teamSize * data.offers % 32))
        data.offers *= 2;
    const int64_t teams = std::min<int64_t>({platform.vectorCores / teamSize, data.clouds, MAX_TEAMS});

    // Early picks are far apart and lower most distances, so a round yields few. Later ones are nearly full.
    const double picks = data.picks - 1.0, rounds = std::min(picks, 2 * std::log2(picks + 1) + picks / 56);
    const Costs costs = CostsOn(platform.architecture);
    const double repeats = data.tile / REPEAT, rows = DISTANCES / data.tile;
    const double perPick =
        5 * costs.call +
        data.tiles * ((3 * std::min(rows, repeats) + 6 + std::log2(rows)) / rows * costs.call + repeats * APPROACH);
    const double perRound = costs.meeting / (teamSize > 1 ? 1 : 2) + 1200 + 50 * costs.call + teamSize * data.offers +
                            data.tiles * (25 * costs.call + repeats * (RANK + (data.tiles > 1 ? FETCH : 0)));
    const bool fits = teamSize * data.offers <= MAX_OFFERS && teamSize * teams * data.offers <= CONTENDERS * MAX_TEAMS;
    return {data, IN_ROUNDS, teams,
            fits ? CeilDiv(data.clouds, teams) * (picks * perPick + rounds * perRound) : INFINITY};
}

}  // namespace

Tiling Tile(const TilingRequest& request) {
    const Platform& platform = request.platform;
    FurthestPointSampleTilingData data{};
    data.clouds = request.inputs[0].shape[0];
    data.points = request.inputs[0].shape[1];
    data.picks = std::get<int64_t>(request.attributes[0]);
    if (data.points > MAX_POINTS) throw std::invalid_argument("N of points_xyz must be at most 1073741824");

    Plan best = PickByPick(data, platform);

    if (platform.architecture >= Architecture::ASCEND_910B && data.clouds > 0 && data.picks > 1) {
        for (int64_t teamSize = 1; teamSize <= std::min<int64_t>(platform.vectorCores, MAX_TEAM); ++teamSize) {
            const Plan plan = InRounds(data, platform, teamSize);
            if (plan.cycles < best.cycles) best = plan;
        }
    }
    Tiling tiling;
    tiling.key = best.key;
    tiling.blockCount = best.teams * best.data.teamSize;
    tiling.synchronisesCores = best.data.teamSize > 1;
    const int64_t spilled = best.data.tiles > 1 ? int64_t(tiling.blockCount) * best.data.tiles * best.data.tile : 0;
    tiling.workspaceBytes = sizeof(float) * ((best.key == IN_ROUNDS ? 2 * MAILBOX_FLOATS : 0) + TILE_PLANES * spilled);
    tiling.SetData(best.data);
    return tiling;
}

}  // namespace ascend3d::furthest_point_sample

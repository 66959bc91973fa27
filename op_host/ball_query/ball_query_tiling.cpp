// BallQuery's tiling: the hit test's thresholds, and how the centres are dealt to the cores.
#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "../../op_kernel/ball_query/ball_query_tiling_data.h"
#include "../tiling.h"

namespace ascend3d::ball_query {
namespace {

constexpr int64_t BLOCK_BYTES = 32;
constexpr int64_t REPEAT = 64;

int64_t CeilDiv(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }

void SetThresholds(BallQueryTilingData& data, float minRadius, float maxRadius) {
    data.innerSquared = minRadius * minRadius;
    // "Below the square, or zero" is "up to the float before the square", also where the square underflows.
    data.outerSquared = std::nextafter(maxRadius * maxRadius, 0.0f);
    // A difference below 2^-63 may square to zero, which is a hit at any radius.
    data.reach = std::max(maxRadius, 0x1p-62f);
}

// What the filtered scan has and what its steps cost, in cycles, on one kind of chip.
struct Machine {
    int64_t tile, sharedBytes;
    double call;          // starting a vector instruction
    double filterRepeat;  // testing 64 points against a box
    double scanRepeat;    // testing 64 points against a centre
    double splitRepeat;   // a level of the k-d tree, for 64 centres
    double loadRow;       // loading a centre by itself
};

template <int32_t Chip>
Machine MachineFor() {
    using Sizes = Capacities<Chip>;
    return Chip == 3510 ? Machine{Sizes::TILE, Sizes::SHARED_BYTES, 40, 12, 20, 32, 2.6}
                        : Machine{Sizes::TILE, Sizes::SHARED_BYTES, 22, 9, 16, 14, 3.2};
}

class FilteredPlanner {
public:
    FilteredPlanner(const TilingRequest& request, const BallQueryTilingData& data)
        : machine_(request.platform.architecture == Architecture::ASCEND_950 ? MachineFor<3510>() : MachineFor<2201>()),
          cores_(request.platform.vectorCores),
          elementBytes_(request.inputs[0].elementBytes),
          best_(data) {}

    // Tries the numbers of chunks and parts that keep all cores busy, or fewer where that is faster.
    BallQueryTilingData Plan() {
        const int64_t centres = best_.centres;
        for (int64_t size = machine_.tile; size >= 1; size = std::min(size - 1, size * 15 / 16)) {
            const int64_t chunks = CeilDiv(centres, size), chunkCentres = CeilDiv(centres, chunks);
            for (int64_t parts = CeilDiv(chunkCentres, PLANNED_GROUP); parts <= cores_; ++parts) {
                if (parts > 1 && chunkCentres < 2 * SMALL_GROUP * 2) break;
                for (bool loadsAllClouds : {false, true}) Consider(chunkCentres, parts, loadsAllClouds);
            }
            // Beyond the cores, only the fewest parts that fit are of use.
            Consider(chunkCentres, CeilDiv(chunkCentres, PLANNED_GROUP), false);
        }
        return best_;
    }

private:
    // Leaves room for the unevenness of the parts.
    static constexpr int64_t PLANNED_GROUP = MAX_GROUP * 7 / 8;

    void Consider(int64_t chunkCentres, int64_t parts, bool loadsAllClouds) {
        const int64_t centreBytes = loadsAllClouds ? 3 * elementBytes_ * best_.clouds : BLOCK_BYTES;
        const int64_t planeBytes = CeilDiv(chunkCentres, REPEAT) * REPEAT * sizeof(float);
        const int64_t workBytes = std::max<int64_t>(chunkCentres * centreBytes + BLOCK_BYTES, SORT_BYTES);
        if (CHUNK_PLANES * planeBytes + workBytes > machine_.sharedBytes) return;

        const int64_t chunks = CeilDiv(best_.centres, chunkCentres);
        const double load = chunkCentres * (loadsAllClouds ? centreBytes / 50.0 : machine_.loadRow);
        const double cycles =
            CeilDiv(best_.clouds * chunks * parts, cores_) * (load + GroupCycles(chunkCentres, parts));
        if (cycles >= bestCycles_) return;
        bestCycles_ = cycles;
        best_.chunkCentres = chunkCentres;
        best_.chunks = chunks;
        best_.parts = parts;
        best_.loadsAllClouds = loadsAllClouds;
    }

    // The tiling sees no data, so this supposes the case that takes longest: balls that never fill.
    double GroupCycles(int64_t chunkCentres, int64_t parts) const {
        const double call = machine_.call, centres = CeilDiv(chunkCentres, parts);
        const double repeats = double(best_.points) / REPEAT, chunkRepeats = double(chunkCentres) / REPEAT;
        const double unpack = parts == 1 && chunkCentres <= SMALL_GROUP ? 0 : 30 * call + 30 * chunkRepeats;
        const double split =
            std::ceil(std::log2(parts)) * 25 * call + 2 * (1 - 1.0 / parts) * chunkRepeats * machine_.splitRepeat;
        const double filter = CeilDiv(best_.points, machine_.tile) * 14 * call + repeats * machine_.filterRepeat;
        // Boxes overlap and the points are uneven, so the fullest box holds more than its share.
        const auto share = [](double boxes) { return std::pow(boxes, -0.6); };
        const double candidates = repeats * share(parts), slabs = std::ceil(centres / SLAB);
        const double narrow = slabs > 1 ? slabs * (10 * call + candidates * machine_.filterRepeat) : 0;
        const double steps = std::ceil(candidates * share(slabs) / 4);
        const double scan = steps * (slabs * 20 * call + centres * (3 * call + 4 * machine_.scanRepeat));
        return 20 * call + unpack + split + filter + narrow + scan + centres * 2 * call;
    }

    const Machine machine_;
    const int64_t cores_, elementBytes_;
    BallQueryTilingData best_;
    double bestCycles_ = std::numeric_limits<double>::infinity();
};

}  // namespace

Tiling Tile(const TilingRequest& request) {
    BallQueryTilingData data{};
    data.clouds = request.inputs[0].shape[0];
    data.points = request.inputs[0].shape[2];
    data.centres = request.inputs[1].shape[0];
    data.sampleNum = std::get<int64_t>(request.attributes[2]);
    SetThresholds(data, std::get<float>(request.attributes[0]), std::get<float>(request.attributes[1]));

    const int64_t rows = int64_t(data.clouds) * data.centres;
    int64_t tasks;
    if (request.platform.architecture < Architecture::ASCEND_910B) {
        // Each core writes at least a block, or one core writes everything.
        tasks = rows / CeilDiv(BLOCK_BYTES / sizeof(int32_t), data.sampleNum);
    } else {
        if (int64_t(data.clouds) * 3 * request.inputs[0].elementBytes > UINT32_MAX) {
            throw std::invalid_argument("the centres of one index must span less than 4 GB: B is too large");
        }
        data.chunkCentres = data.parts = 1;
        if (rows > 0) data = FilteredPlanner(request, data).Plan();
        tasks = int64_t(data.clouds) * data.chunks * data.parts;
    }
    Tiling tiling;
    tiling.blockCount = std::clamp<int64_t>(tasks, 1, request.platform.vectorCores);
    tiling.SetData(data);
    return tiling;
}

}  // namespace ascend3d::ball_query

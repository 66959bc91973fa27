// What BallQuery's tiling and kernel agree on.
#ifndef ASCEND3D_BALL_QUERY_TILING_DATA_H
#define ASCEND3D_BALL_QUERY_TILING_DATA_H

#include <cstdint>

struct BallQueryTilingData {
    int32_t clouds;
    int32_t points;
    int32_t centers;  // of each cloud
    int32_t sampleNum;
    float innerSquared;  // a hit's squared distance is zero, or from this...
    float outerSquared;  // ...up to and including this
    float reach;         // no hit is farther from its centre along any axis
    // The direct scan is the faster if balls need at most `breakEven` points to fill. Where that depends on
    // the data, the kernel tries from `fewestProbes` to `probes` centres, `probeStep` apart.
    int32_t breakEven;
    int32_t probeStep;
    int16_t probes;
    int16_t fewestProbes;
    // The rest is for the filtered scan.
    int16_t tile;        // points loaded at a time
    int16_t candidates;  // points near a group that are collected before they are scanned
    // Each cloud's centres are cut into chunks by index, and each chunk into parts by position.
    // A core takes one part at a time.
    int16_t chunkCenters;
    int16_t parts;
    int32_t chunks;
    int16_t ballast;         // points of the cloud that count as centres when a chunk is cut; a multiple of 64
    int16_t pieceCenters;    // a chunk is loaded in pieces of this many
    int16_t loadsAllClouds;  // a piece is loaded in one run with the other clouds' centres, not centre by centre
    int16_t slabsPay;        // balls that fill at once are written faster a slab at a time than by the direct scan
};
static_assert(sizeof(BallQueryTilingData) <= 64, "a second cache line would delay every launch");

namespace ascend3d::ball_query {

constexpr int32_t MAX_GROUP = 384;    // centres of one part
constexpr int32_t SLAB = 16;          // centres whose distances are computed together
constexpr int32_t FIRST_TILE = 1024;  // points; short, because dense balls fill within it

constexpr int32_t DISTANCES = 4096;  // computed at a time; also the most centres of a chunk

constexpr int32_t MAX_PROBES = 4;
constexpr int32_t PROBE_POINTS = 512;

// Buffers, in points.
template <int32_t Architecture>
struct Capacities {
    static constexpr bool LARGE = Architecture == 3510;
    static constexpr int32_t UB_BYTES = (LARGE ? 248 : 192) * 1024;
    static constexpr int32_t DIRECT_TILE = LARGE ? 5120 : 3840;
    static constexpr int32_t TILE = LARGE ? 4096 : 3072;        // the most of a tile, and of the candidates
    static constexpr int32_t CANDIDATES = LARGE ? 3072 : 1536;  // that fit beside two tiles of that size
    static constexpr int32_t SLAB_CANDIDATES = LARGE ? 1024 : 960;
};

// Choosing the centres borrows the memory of the distances, both kinds of candidates and one tile. It keeps
// five planes there, and beside them first a piece as loaded and then SORT_BYTES.
constexpr int32_t CHUNK_PLANES = 5;
constexpr int32_t SORT_BYTES = 9 * 4 * MAX_GROUP;

}  // namespace ascend3d::ball_query

#endif  // ASCEND3D_BALL_QUERY_TILING_DATA_H

// What FurthestPointSample's tiling and kernel agree on.
#ifndef ASCEND3D_FURTHEST_POINT_SAMPLE_TILING_DATA_H
#define ASCEND3D_FURTHEST_POINT_SAMPLE_TILING_DATA_H

#include <cstdint>

struct FurthestPointSampleTilingData {
    int32_t clouds;
    int32_t points;
    int32_t picks;
    int32_t teamSize;  // cores that share a cloud; each keeps one slice of consecutive points
    int32_t tiles;     // of a slice; if there are several, they live in the workspace
    int32_t tile;      // points, a multiple of 64
    int32_t offers;    // points that each core of a team offers in a round: 8, 16, 32 or 64
};

namespace ascend3d::furthest_point_sample {

// The tiling keys, which the kernel must spell as numbers.
constexpr uint64_t PICK_BY_PICK = 0;
constexpr uint64_t IN_ROUNDS = 1;

constexpr int32_t DISTANCES = 4096;  // computed at a time
constexpr int32_t TILE_PLANES = 4;   // x, y, z and the squared distance to the nearest pick

constexpr int32_t MAX_ROUNDS_TILE = 4096;
constexpr int32_t MAX_TEAM = 64;
constexpr int32_t MAX_OFFERS = 1024;  // of a whole team
constexpr int32_t CONTENDERS = 64;    // the best offers, which a round picks from
constexpr int32_t OFFER_PLANES = 5;   // a tile's, and the point's index
constexpr int32_t MAX_TEAMS = 128;

// The workspace starts with two mailboxes, used in turn. Each has the teams' offers, then a block a team.
constexpr int32_t MAILBOX_OFFER_FLOATS = OFFER_PLANES * CONTENDERS * MAX_TEAMS;
constexpr int32_t MAILBOX_FLOATS = MAILBOX_OFFER_FLOATS + 8 * MAX_TEAMS;

}  // namespace ascend3d::furthest_point_sample

#endif  // ASCEND3D_FURTHEST_POINT_SAMPLE_TILING_DATA_H

// The example's problem, and its answer by BallQuery's formula.
#pragma once

#include <cstdint>
#include <vector>

constexpr int64_t CLOUDS = 2;
constexpr int64_t CENTERS = 64;
constexpr int64_t SAMPLES = 16;
constexpr float MIN_RADIUS = 0.05F;
constexpr float MAX_RADIUS = 0.2F;

// Build with -ffp-contract=off: a fused multiply-add would round differently from the kernel.
inline std::vector<int32_t> Golden(const std::vector<float>& xyz, const std::vector<float>& centers, int64_t points) {
    std::vector<int32_t> indices;
    for (int64_t ball = 0; ball < CENTERS * CLOUDS; ++ball) {
        const float* cloud = &xyz[ball % CLOUDS * 3 * points];
        const float* center = &centers[ball * 3];
        std::vector<int32_t> hits;
        for (int32_t k = 0; k < points; ++k) {
            const float dx = center[0] - cloud[k];
            const float dy = center[1] - cloud[points + k];
            const float dz = center[2] - cloud[2 * points + k];
            const float d2 = (dx * dx + dy * dy) + dz * dz;
            if (d2 == 0 || (d2 >= MIN_RADIUS * MIN_RADIUS && d2 < MAX_RADIUS * MAX_RADIUS)) {
                hits.push_back(k);
            }
        }
        hits.resize(SAMPLES, hits.empty() ? 0 : int32_t{hits.front()});
        indices.insert(indices.end(), hits.begin(), hits.end());
    }
    return indices;
}

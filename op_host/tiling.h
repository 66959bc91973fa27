// The interface between an Ascend C operator's tiling and its two callers: the CANN adapter and the
// simulator. It holds no CANN type, so any C++17 compiler builds it.
#ifndef ASCEND3D_OP_HOST_TILING_H
#define ASCEND3D_OP_HOST_TILING_H

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <variant>
#include <vector>

namespace ascend3d {

// Each value is the chip's __NPU_ARCH__.
enum class Architecture : int32_t {
    ASCEND_910 = 1001,
    ASCEND_310P = 2002,
    ASCEND_910B = 2201,  // and the 910_93
    ASCEND_950 = 3510,
};

struct Platform {
    Architecture architecture;
    uint32_t vectorCores;  // the 310P and the 910 count their combined cores
    uint64_t ubBytes;      // the unified buffer that one core's kernel may use
};

struct InputInfo {
    bool present;  // false for an optional input that was left out
    uint32_t elementBytes;
    std::vector<int64_t> shape;
};

using Attribute = std::variant<int64_t, float>;

// Inputs and attributes come in the declaration's order and have passed its checks.
struct TilingRequest {
    Platform platform;
    std::vector<InputInfo> inputs;
    std::vector<Attribute> attributes;
};

struct Tiling {
    uint32_t blockCount = 1;
    uint64_t key = 0;
    uint64_t workspaceBytes = 0;     // the kernel's own; it starts uninitialised
    bool synchronisesCores = false;  // all blocks must run at the same time
    std::vector<uint8_t> data;

    template <typename TilingData>
    void SetData(const TilingData& value) {
        static_assert(std::is_trivially_copyable_v<TilingData>);
        data.resize(sizeof(value));
        std::memcpy(data.data(), &value, sizeof(value));
    }
};

inline int64_t CeilDiv(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }

}  // namespace ascend3d

// op_host/<name>/<name>_tiling.cpp defines ascend3d::<name>::Tile, which callers declare with this.
// It throws std::invalid_argument for a problem that the kernel cannot run.
#define ASCEND3D_DECLARE_TILING(name)          \
    namespace ascend3d::name {                 \
    Tiling Tile(const TilingRequest& request); \
    }

#endif  // ASCEND3D_OP_HOST_TILING_H

// A C entry to the tiling of the operator that ASCEND3D_OPERATOR names, for native_tiling.py.
#include <cstdio>
#include <stdexcept>

#include "tiling.h"

ASCEND3D_DECLARE_TILING(ASCEND3D_OPERATOR)

namespace {

struct InputArgument {
    const int64_t* shape;
    uint32_t rank;
    uint32_t elementBytes;  // zero for an absent input
};

struct AttributeArgument {
    enum Kind : int32_t { INTEGER, REAL } kind;
    float real;
    int64_t integer;
};

struct Result {
    uint64_t key;
    uint64_t workspaceBytes;
    uint32_t blockCount;
    uint32_t synchronisesCores;
    uint32_t dataBytes;
    uint8_t data[1024];  // the tiling data, or the message of a refusal
};

ascend3d::Attribute ToAttribute(const AttributeArgument& given) {
    if (given.kind == AttributeArgument::INTEGER) return given.integer;
    return given.real;
}

}  // namespace

extern "C" bool ascend3d_tile(const ascend3d::Platform* platform, const InputArgument* inputs, int inputCount,
                              const AttributeArgument* attributes, int attributeCount, Result* result) {
    ascend3d::TilingRequest request{*platform, {}, {}};
    for (const InputArgument* input = inputs; input != inputs + inputCount; ++input) {
        request.inputs.push_back(
            {input->elementBytes != 0, input->elementBytes, {input->shape, input->shape + input->rank}});
    }
    for (int i = 0; i < attributeCount; ++i) request.attributes.push_back(ToAttribute(attributes[i]));
    try {
        const ascend3d::Tiling tiling = ascend3d::ASCEND3D_OPERATOR::Tile(request);
        if (tiling.data.size() > sizeof(result->data)) throw std::length_error("the tiling data is too long");
        *result = {tiling.key,
                   tiling.workspaceBytes,
                   tiling.blockCount,
                   tiling.synchronisesCores,
                   static_cast<uint32_t>(tiling.data.size()),
                   {}};
        std::memcpy(result->data, tiling.data.data(), tiling.data.size());
        return true;
    } catch (const std::exception& error) {
        char* message = reinterpret_cast<char*>(result->data);
        std::snprintf(message, sizeof(result->data), "%s", error.what());
        result->dataBytes = std::strlen(message);
        return false;
    }
}

// Inference for Ascend3dLaunch, whose attributes state its outputs. See ascend3d_proto.h.
#include "ge_inference.h"

namespace ascend3d {
namespace {

constexpr size_t SHAPES = 1;
constexpr size_t DTYPES = 2;

ge::graphStatus InferLaunchShape(gert::InferShapeContext* context) {
    return Reported("launch", [&] {
        const auto& shapes = Present(Present(context->GetAttrs(), "the attributes").GetListListInt(SHAPES), "shapes");
        for (size_t i = 0; i < shapes.GetSize(); ++i) {
            const auto* dims = static_cast<const int64_t*>(shapes.Get(i)->GetData());
            SetDims(Present(context->GetOutputShape(i), "an output"), Dims(dims, dims + shapes.Get(i)->GetSize()));
        }
    });
}

ge::graphStatus InferLaunchDataType(gert::InferDataTypeContext* context) {
    return Reported("launch", [&] {
        const auto& dtypes = Present(Present(context->GetAttrs(), "the attributes").GetListInt(DTYPES), "dtypes");
        for (size_t i = 0; i < dtypes.GetSize(); ++i) {
            Require(context->SetOutputDataType(i, static_cast<ge::DataType>(dtypes.GetData()[i])) == ge::GRAPH_SUCCESS,
                    "GE did not provide an output");
        }
    });
}

}  // namespace

IMPL_OP(Ascend3dLaunch).InferShape(InferLaunchShape).InferDataType(InferLaunchDataType);

}  // namespace ascend3d

"""The parser plugin through which ATC maps our ONNX nodes to GE nodes."""

from collections.abc import Sequence

from ascend3d.framework.codegen import BANNER, quoted
from ascend3d.framework.ge_types import KEEP_DTYPE, ge_type
from ascend3d.framework.onnx import DOMAIN, DOMAIN_VERSIONS
from ascend3d.op_host.attributes import REQUIRED, Attribute
from ascend3d.op_host.declaration import Operator


def _copy(attribute: Attribute) -> str:
    name = quoted(attribute.name)
    statement = f"node.SetAttr({name}, attributes.{attribute.kind.title()}({name}));"
    return (
        statement if attribute.default is REQUIRED else f"if (attributes.Has({name})) {statement}"
    )


def _parser(operator: Operator) -> str:
    copies = "\n        ".join(map(_copy, operator.attributes))
    origins = ",\n                   ".join(
        f'ge::AscendString("{DOMAIN}::{version}::{operator.type_name}")'
        for version in DOMAIN_VERSIONS
    )
    return f"""\
static Status Parse{operator.type_name}(const ge::Operator& source, ge::Operator& node) {{
    try {{
        [[maybe_unused]] const ascend3d::OnnxAttributes attributes = AttributesOf(source);
        {copies}
    }} catch (const std::exception& error) {{
        std::cerr << "[ERROR] ascend3d {operator.name}: " << error.what() << std::endl;
        return FAILED;
    }}
    node.SetAttr("{KEEP_DTYPE}", int64_t{{1}});
    return SUCCESS;
}}

REGISTER_CUSTOM_OP("{ge_type(operator)}")
    .FrameworkType(ONNX)
    .OriginOpType({{{origins}}})
    .ParseParamsByOperatorFn(Parse{operator.type_name})
    .ImplyType(ImplyType::TVM);
"""


def plugin_source(operators: Sequence[Operator]) -> str:
    """`framework/onnx_plugin/ascend3d_plugin.cpp`, for operators that export as custom nodes."""
    parsers = "\n".join(map(_parser, operators))
    return f"""{BANNER}#include <iostream>

#include "../cpp/onnx_attributes.h"
#include "graph/operator.h"
#include "register/register.h"

namespace domi {{

static ascend3d::OnnxAttributes AttributesOf(const ge::Operator& source) {{
    ge::AscendString json;
    const bool found = source.GetAttr("attribute", json) == ge::GRAPH_SUCCESS;
    return ascend3d::OnnxAttributes(found ? json.GetString() : "");
}}

{parsers}
}}  // namespace domi
"""

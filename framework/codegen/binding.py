"""The torch_npu binding: one operator per Ascend C kernel, which queues its aclnn call."""

from collections.abc import Sequence

from ascend3d.framework.codegen import BANNER
from ascend3d.framework.ge_types import ge_type
from ascend3d.op_host.declaration import Operator

NAMESPACE = "ascend3d_npu"

# Schema and C++ types. CANN's generated aclnn functions take a Float attribute as a double.
_ATTRIBUTES = {"float": ("float", "double"), "int": ("int", "int64_t")}


def _parameters(operator: Operator) -> list[tuple[str, str, str]]:
    """Name, schema type and C++ type, in aclnn's order: inputs, attributes, outputs."""
    required, optional = "const at::Tensor&", "const std::optional<at::Tensor>&"
    return [
        *(
            (port.name, "Tensor?", optional) if port.optional else (port.name, "Tensor", required)
            for port in operator.inputs
        ),
        *((each.name, *_ATTRIBUTES[each.kind]) for each in operator.attributes),
        *((name, f"Tensor(out{i}!)", required) for i, name in enumerate(operator.outputs)),
    ]


def _function(operator: Operator) -> str:
    parameters = _parameters(operator)
    declared = ", ".join(f"{cpp} {name}" for name, _, cpp in parameters)
    names = ", ".join(name for name, _, _ in parameters)
    return f"""void {operator.type_name}({declared}) {{
    const c10::DeviceGuard guard({operator.outputs[0]}.device());
    EXEC_NPU_CMD_EXT(aclnn{ge_type(operator)}, {names});
}}
"""


def _definition(operator: Operator) -> str:
    schema = ", ".join(f"{kind} {name}" for name, kind, _ in _parameters(operator))
    return (
        f'    library.def("{operator.name}({schema}) -> ()",\n'
        f"                torch::dispatch(c10::DispatchKey::PrivateUse1, &{operator.type_name}));\n"
    )


def binding_source(operators: Sequence[Operator]) -> str:
    """A library whose operators fill outputs that the caller has allocated."""
    functions = "\n".join(map(_function, operators))
    return f"""{BANNER}#include <torch/library.h>

#include "op_plugin/include/npu_cpp_extension.h"

namespace {{

{functions}
}}  // namespace

TORCH_LIBRARY({NAMESPACE}, library) {{
{"".join(map(_definition, operators))}}}
"""

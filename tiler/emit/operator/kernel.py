"""The files of op_kernel: the tiling struct, and a function for each cut behind one entry."""

from tiler.emit.operator.printer import body_of, pointer_name
from tiler.kernels.fused.compiler.program import Program
from tiler.kernels.fused.problem import TILING_FIELDS, Compiled

_STRUCT = """\
#ifndef {guard}
#define {guard}

#include <cstdint>

struct {op_type}TilingData {{
    int64_t sizes[{rank}];  // d0, d1, ...
{fields}
}};

#endif
"""
_KERNEL = """\
#include "kernel_operator.h"
{struct}

namespace {op_type}Kernel {{

__aicore__ inline int64_t Least(int64_t a, int64_t b) {{ return a < b ? a : b; }}
__aicore__ inline int64_t Greatest(int64_t a, int64_t b) {{ return a > b ? a : b; }}
__aicore__ inline int64_t FloorDiv(int64_t a, int64_t b) {{ return a / b - (a % b < 0); }}

__aicore__ inline float FloatOfBits(uint32_t bits)
{{
    union {{ uint32_t bits; float value; }} both = {{bits}};
    return both.value;
}}

template <typename T>
__aicore__ inline AscendC::LocalTensor<T> Ub(const AscendC::LocalTensor<uint8_t>& bytes)
{{
    return bytes.ReinterpretCast<T>();
}}

template <typename T>
__aicore__ inline AscendC::GlobalTensor<T> Gm(GM_ADDR address, int64_t offset)
{{
    AscendC::GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(address) + offset);
    return tensor;
}}

{functions}
}}  // namespace {op_type}Kernel

extern "C" __global__ __aicore__ void {name}({parameters}, GM_ADDR tilingBytes)
{{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT({op_type}TilingData);
    GET_TILING_DATA_WITH_STRUCT({op_type}TilingData, tiling, tilingBytes);
    AscendC::TPipe pipe;
    {dispatch}
}}
"""
_TEMPLATE = "template <bool shared>  // whether cores share the reduction\n"
_FUNCTION = """\
// {about}
{template}__aicore__ inline void Cut{number}(
    AscendC::TPipe& pipe, const {op_type}TilingData& tiling, {parameters})
{{
{body}
}}
"""


def struct_header(kernel: Compiled, op_type: str) -> str:
    return _STRUCT.format(
        guard=f"{op_type}_tiling_data_h".upper(),
        op_type=op_type,
        rank=kernel.rank,
        fields="\n".join(f"    uint32_t {name};" for name in TILING_FIELDS),
    )


def kernel_source(kernel: Compiled, name: str, op_type: str, struct: str) -> str:
    """`struct` declares the tiling struct, or includes it."""
    operands = (*kernel.formula.inputs, *kernel.formula.outputs)
    pointers = [*(pointer_name(operand.name) for operand in operands), "workspace"]
    parameters = ", ".join(f"GM_ADDR {pointer}" for pointer in pointers)
    functions, branches = [], []
    for number, program in enumerate(kernel.programs):
        body = body_of(program, kernel.rank)
        names = {"number": number, "op_type": op_type, "parameters": parameters}
        names["template"] = _TEMPLATE if program.exchanges else ""
        functions.append(_FUNCTION.format(about=_about(program), body=body, **names))
        for shared, argument in enumerate(("<false>", "<true>") if program.exchanges else ("",)):
            key, cut = 2 * number + shared, f"{op_type}Kernel::Cut{number}{argument}"
            # SyncAll needs this type of task.
            task = f"        KERNEL_TASK_TYPE({key}, KERNEL_TYPE_MIX_AIV_1_0);\n" * shared
            call = f"        {cut}(pipe, tiling, {', '.join(pointers)});\n"
            branches.append(f"if (TILING_KEY_IS({key})) {{\n{task}{call}    }}")
    return _KERNEL.format(
        struct=struct,
        name=name,
        op_type=op_type,
        parameters=parameters,
        functions="\n".join(functions),
        dispatch=" else ".join(branches),
    )


def _about(program: Program) -> str:
    """Such as `column: d2, reduced. row: d0 * d1.`"""
    words = [
        f"{dimension.name}: {dimension.extent(0)}{', reduced' * dimension.reduced}."
        for dimension in program.cut.dimensions
    ]
    return " ".join(words + ["Each pass reads its tiles again."] * program.cut.streamed)

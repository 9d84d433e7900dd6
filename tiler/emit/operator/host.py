"""The file of op_host: the operator's definition, its shapes, and its TilingFunc."""

from collections.abc import Iterator, Sequence

from tiler.emit.names import in_c
from tiler.emit.op_host import ge_type
from tiler.emit.operator.code import Code
from tiler.emit.pattern import Pattern
from tiler.errors import InvalidRequest
from tiler.kernels.fused.language.parser import Formula, Operand
from tiler.kernels.fused.language.sizes import Size

_HOST = """\
#include <initializer_list>

#include "register/op_def_registry.h"

#include "../op_kernel/{name}_tiling_data.h"
#include "{name}_search.h"

namespace {op_type}Host {{

constexpr int64_t FloorDiv(int64_t a, int64_t b) {{ return a / b - (a % b < 0); }}

// A size, counted from the last axis. One of an axis that is left out is 1.
int64_t FromEnd(const gert::Shape& shape, size_t axis)
{{
    return axis <= shape.GetDimNum() ? shape.GetDim(shape.GetDimNum() - axis) : 1;
}}

bool HasShape(const gert::Shape& shape, std::initializer_list<int64_t> wanted)
{{
    size_t axis = wanted.size();
    for (size_t extra = shape.GetDimNum(); extra > axis; --extra) {{
        if (FromEnd(shape, extra) != 1) return false;
    }}
    for (int64_t size : wanted) {{
        if (FromEnd(shape, axis--) != size) return false;
    }}
    return true;
}}

void SetShape(gert::Shape* shape, std::initializer_list<int64_t> sizes)
{{
    shape->SetDimNum(0);
    for (int64_t size : sizes) shape->AppendDim(size);
}}

ge::graphStatus TilingFunc(gert::TilingContext* context)
{{
{tiling_sizes}
{checks}

    return {name}_tile(context, dims);
}}

ge::graphStatus InferShape(gert::InferShapeContext* context)
{{
{infer_sizes}
{shapes}
    return ge::GRAPH_SUCCESS;
}}

ge::graphStatus InferDataType(gert::InferDataTypeContext* context)
{{
{dtypes}
    return ge::GRAPH_SUCCESS;
}}

}}  // namespace {op_type}Host

namespace ops {{

class {op_type} : public OpDef {{
public:
    explicit {op_type}(const char* name) : OpDef(name)
    {{
{ports}
        this->SetInferShape({op_type}Host::InferShape).SetInferDataType({op_type}Host::InferDataType);
        this->AICore().SetTiling({op_type}Host::TilingFunc).AddConfig("{family}");
    }}
}};

OP_ADD({op_type});

}}  // namespace ops
"""
_FAIL = "return ge::GRAPH_FAILED;"


def host_source(formula: Formula, pattern: Pattern, name: str, op_type: str) -> str:
    """A dynamic size comes from the first input that has it as an axis, or else is an attr."""
    sources = _sources(formula, pattern)
    sizes = [
        Code(f"dims[{pattern.names.index(size)}]") if isinstance(size, str) else size
        for size in pattern.shapes["shape"]
    ]

    def braced(operand: Operand) -> str:
        return "{" + ", ".join(str(size.value(sizes)) for size in operand.shape) + "}"

    checks = [
        f"if (!HasShape(input{i}->GetStorageShape(), {braced(operand)})) {{\n        return "
        f'tiler_op_host::Refuse("{name}", "the shape of {operand.name} does not fit");\n    }}'
        for i, operand in enumerate(formula.inputs)
    ]
    outputs = list(enumerate(formula.outputs))
    shapes = [f"SetShape(context->GetOutputShape({i}), {braced(y)});" for i, y in outputs]
    attrs = attr_names(formula, pattern)
    ports = [
        *(_port("Input", operand) for operand in formula.inputs),
        *(_port("Output", operand) for operand in formula.outputs),
        *(f'this->Attr("{port_name(size)}").AttrType(REQUIRED).Int();' for size in attrs),
    ]
    _require_distinct([operand.name for operand in (*formula.inputs, *formula.outputs)] + attrs)
    return _HOST.format(
        name=name,
        op_type=op_type,
        family=pattern.request.soc.family,
        tiling_sizes=_lines(_read_sizes(formula, sources, "input{}->GetStorageShape()")),
        infer_sizes=_lines(_read_sizes(formula, sources, "*input{}")),
        checks=_lines(checks),
        shapes=_lines(shapes),
        dtypes=_lines(
            [f"context->SetOutputDataType({i}, {ge_type(y.dtype)});" for i, y in outputs]
        ),
        ports=_lines(ports, depth=2),
    )


def attr_names(formula: Formula, pattern: Pattern) -> list[str]:
    return [size for size, source in _sources(formula, pattern).items() if source is None]


def _sources(formula: Formula, pattern: Pattern) -> dict[str, tuple[int, int] | None]:
    return {size: _source(formula, pattern, size) for size in pattern.names}


def _source(formula: Formula, pattern: Pattern, size: str) -> tuple[int, int] | None:
    """The input that has the dynamic `size`, and its axis there, counted from the end."""
    names = [Size.named(i) for i, given in enumerate(pattern.shapes["shape"]) if given == size]
    for number, operand in enumerate(formula.inputs):
        for axis, found in enumerate(reversed(operand.shape), 1):
            if found in names:
                return number, axis
    return None


def _read_sizes(
    formula: Formula, sources: dict[str, tuple[int, int] | None], shape: str
) -> Iterator[str]:
    for i in range(len(formula.inputs)):
        yield f"const auto* input{i} = context->GetInputShape({i});"
        yield f"if (input{i} == nullptr) {_FAIL}"
    yield f"[[maybe_unused]] int64_t dims[{max(len(sources), 1)}] = {{}};"
    attrs = 0
    for i, (size, source) in enumerate(sources.items()):
        if source:
            yield f"dims[{i}] = FromEnd({shape.format(source[0])}, {source[1]});  // {size}"
        else:
            attr = f"context->GetAttrs()->GetInt({attrs})"
            yield f"if (context->GetAttrs() == nullptr || {attr} == nullptr) {_FAIL}"
            yield f"dims[{i}] = *{attr};  // {size}"
            attrs += 1


def port_name(name: str) -> str:
    """The toolkit makes a C parameter of each, beside its own `workspace` and `tiling`."""
    return f"{name}_" if name.rstrip("_") in ("workspace", "tiling") else in_c(name)


def _port(side: str, operand: Operand) -> str:
    formats = ".Format({ge::FORMAT_ND}).UnknownShapeFormat({ge::FORMAT_ND})"
    dtype = f".DataType({{{ge_type(operand.dtype)}}})"
    port = f'this->{side}("{port_name(operand.name)}").ParamType(REQUIRED)'
    return f"{port}{dtype}\n            {formats};"


def _require_distinct(names: Sequence[str]) -> None:
    """The toolkit makes a macro and a parameter of each name."""
    folded = [name.lower() for name in names]
    for name in names:
        if folded.count(name.lower()) > 1:
            problem = f"an operator cannot tell {name} from a name that differs only in case"
            raise InvalidRequest("attrs.formula", problem)


def _lines(lines: Iterator[str] | Sequence[str], depth: int = 1) -> str:
    return "\n".join("    " * depth + line for line in lines)

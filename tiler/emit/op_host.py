"""The TilingFunc that an op_host registers with `IMPL_OP_OPTILING(Op).Tiling(...)`."""

from collections.abc import Iterator

from tiler.emit.pattern import Pattern
from tiler.errors import InvalidRequest
from tiler.modelling.dtypes import DType

_GE_NAMES = {"float32": "FLOAT", "bfloat16": "BF16", "float64": "DOUBLE"}
_FAIL = "return ge::GRAPH_FAILED;"

INCLUDES = '#include "register/op_impl_registry.h"\n#include "tiling/platform/platform_ascendc.h"\n'

_FUNCTION = """\
inline ge::graphStatus {name}_TilingFunc(gert::TilingContext* context)
{{
    if (context == nullptr || context->GetPlatformInfo() == nullptr) {fail}
    const auto* input = context->GetInputDesc(0);
    if (input == nullptr || input->GetDataType() != {dtype}) {fail}
    int64_t dims[{dims}] = {{}};
{shapes}

    TilerLaunch launch{{}};
    {name}_data data{{}};
    uint64_t ub_needed = 0, ub_bytes = 0;
    if (!{name}_search::tile(dims, &launch, &data, &ub_needed)) {fail}
    platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, ub_bytes);
    if (launch.block_dim > platform.GetCoreNum{unit}() || ub_needed > ub_bytes) {fail}

    auto* raw = context->GetRawTilingData();
    size_t* workspace = context->GetWorkspaceSizes(1);
    if (raw == nullptr || workspace == nullptr || raw->GetCapacity() < sizeof data) {fail}
    std::memcpy(raw->GetData(), &data, sizeof data);
    raw->SetDataSize(sizeof data);
    workspace[0] = launch.workspace_bytes;
    context->SetBlockDim(launch.block_dim);
    context->SetTilingKey(launch.tiling_key);
    if (launch.schedule_mode != 0) context->SetScheduleMode(launch.schedule_mode);
    return ge::GRAPH_SUCCESS;
}}
"""


def ge_type(dtype: DType) -> str:
    return "ge::DT_" + _GE_NAMES.get(dtype.name, dtype.name.upper())


def tiling_func(name: str, pattern: Pattern) -> str:
    request = pattern.request
    if not request.kernel.shape_is_input:
        raise InvalidRequest(
            "op_host",
            f"{request.kernel.name}'s shape is no input's; call {name} from your own host",
        )
    return _FUNCTION.format(
        name=name,
        fail=_FAIL,
        dtype=ge_type(request.dtype),
        dims=max(len(pattern.names), 1),
        shapes="\n".join("    " + line for line in _read_shapes(pattern)),
        unit="Aic" if request.kernel.on_cube_cores else "Aiv",
    )


def _read_shapes(pattern: Pattern) -> Iterator[str]:
    """Takes each named dimension where it first appears, and holds all others to the pattern."""
    read: set[str] = set()
    for key, shape in pattern.shapes.items():
        tensor = ("Input", 0) if key == "shape" else pattern.request.kernel.attrs[key].tensor
        if tensor is None:
            raise InvalidRequest(
                "op_host", f"the kernel does not say which tensor's shape {key} is"
            )
        side, index = tensor
        stored = f"{side.lower()}_{index}"
        yield f"if (context->Get{side}Shape({index}) == nullptr) {_FAIL}"
        yield f"const auto& {stored} = context->Get{side}Shape({index})->GetStorageShape();"
        if shape == (1,):  # a scalar counts as [1]
            yield f"if ({stored}.GetShapeSize() != 1) {_FAIL}"
            continue
        yield f"if ({stored}.GetDimNum() != {len(shape)}) {_FAIL}"
        for axis, size in enumerate(shape):
            wanted = f"dims[{pattern.names.index(size)}]" if isinstance(size, str) else size
            if isinstance(size, str) and size not in read:
                read.add(size)
                yield f"{wanted} = {stored}.GetDim({axis});"
            else:
                yield f"if ({stored}.GetDim({axis}) != {wanted}) {_FAIL}"

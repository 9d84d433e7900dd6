"""Puts a generated TilingFunc into an operator's folder, to call it as the runtime would."""

import re
from pathlib import Path

import tiler
from tiler.emit.op_host import ge_type
from tiler.modelling.dtypes import DTYPES
from tiler.source.host import Refused
from tiler.source.operator import Operator

_HOST = """\
#include "register/op_def_registry.h"
#include "generated.h"

namespace ops {{
class Probe : public OpDef {{
public:
    explicit Probe(const char* name) : OpDef(name)
    {{
        {definition}
        AICore().AddConfig("ascend910b").AddConfig("ascend950");
    }}
}};
OP_ADD(Probe);
}}
{registration}
"""


def registration(header, op_type):
    """The line that the header asks for."""
    return re.search(r"Register it with: (.*;) \*/", header)[1].replace("(Op)", f"({op_type})")


def probe(folder: Path, header, soc, inputs, attrs=(), y=None):
    """An operator with no kernel. `inputs` has each one's dtypes; `name?` is optional.

    `attrs` are such as `'Attr("axis").AttrType(OPTIONAL).Int(0);'`. `y` has the output's dtypes,
    by default those of the first input.
    """
    ports = [("Input", *port) for port in inputs.items()]
    lines = []
    for side, name, dtypes in [*ports, ("Output", "y", y or ports[0][2])]:
        types = ", ".join(ge_type(DTYPES[dtype]) for dtype in dtypes)
        formats = ", ".join(["ge::FORMAT_ND"] * len(dtypes))
        kind = "OPTIONAL" if name.endswith("?") else "REQUIRED"
        port = f'{side}("{name.rstrip("?")}").ParamType({kind})'
        lines.append(f"{port}.DataType({{{types}}}).Format({{{formats}}});")
    host = _HOST.format(
        definition="\n".join([*lines, *attrs]), registration=registration(header, "Probe")
    )
    files = {"op_host/probe.cpp": host, "op_host/generated.h": header, "op_kernel/probe.cpp": ""}
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return Operator(folder, soc)


def tiled(operator, dtype, inputs, attrs=None, y=(1,), y_dtype=None, **limits):
    """The host's answer, or why it refused. An input is a shape, a whole tensor or None."""
    tensors = {n: {"shape": t} if isinstance(t, list) else t for n, t in inputs.items()}
    outputs = {"y": {"shape": y} | ({"dtype": y_dtype} if y_dtype else {})}
    try:
        case = operator.case(dtype=dtype, inputs=tensors, attrs=attrs, outputs=outputs)
        found = operator.tile(case, **limits)
    except Refused as refusal:
        return str(refusal)
    return (*found.launch, found.schedule_mode)


def solved(*request, **options):
    tiling = tiler.solve(*request, **options)
    return (*tiling.launch, tiling.schedule_mode)


def as_answer(found, request):
    block_dim, key, workspace, data, mode = found
    launch = {"block_dim": block_dim, "tiling_key": key, "workspace_bytes": workspace}
    return {"request": request, **launch, "schedule_mode": mode, "data": data.hex()}

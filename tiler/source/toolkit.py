"""Stands in for Huawei's toolkit: its numbers for types and formats, and its header names."""

import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from tiler.io.compiler import cache_folder
from tiler.modelling.dtypes import DTYPES, DType

INCLUDE = Path(__file__).parent / "include"

_CODES = (INCLUDE / "type_codes.h").read_text(encoding="utf-8")
TYPE_NUMBERS = {f"DT_{name}": int(n) for name, n in re.findall(r"X\((\w+), (\d+), \d+\)", _CODES)}
FORMAT_NUMBERS = {name: int(n) for name, n in re.findall(r"X\((\w+), (\d+)\)", _CODES)}

_INTEGERS = [name for name in DTYPES if "int" in name]
# The types that tiler can run, by the graph engine's names.
RUNNABLE: dict[str, DType] = {
    "DT_FLOAT": DTYPES["float32"],
    "DT_BF16": DTYPES["bfloat16"],
    "DT_DOUBLE": DTYPES["float64"],
    **{f"DT_{n.upper()}": DTYPES[n] for n in ("float16", "bool", "complex64", *_INTEGERS)},
}
TYPE_NAMES = {dtype: name for name, dtype in RUNNABLE.items()}
KERNEL_TYPES = {
    "DT_FLOAT": "float",
    "DT_FLOAT16": "half",
    "DT_BF16": "bfloat16_t",
    "DT_DOUBLE": "double",
    "DT_BOOL": "bool",
    "DT_COMPLEX64": "int64_t",
    **{f"DT_{name.upper()}": f"{name}_t" for name in _INTEGERS},
}

_TOOLKIT_HEADER = re.compile(
    r"(acl|adv_api|ascendc|base|basic_api|exe_graph|graph|impl|lib|log|op_common|platform|register"
    r"|runtime|tiling|toolchain|util|utils|kernel_tiling|op_host/util|op_kernel)/.*"
    r"|(op_host/)?(infershape_\w+_util|tiling_base_(util|class))\.h"
    r"|kernel_(operator\w*|type|utils|log|common|tensor|tpipe)\.h|securec\.h"
)
_LIBRARY_HEADER = re.compile(r"(op_host|tiling_base)/\w*tiling_\w+\.h")
# How far up an include may lead, as in "../../other/op_host/x.h".
_DEPTH = 8


def stand_in(name: str, side: str) -> str | None:
    """The text for the header `name`, if the toolkit or an operator library would supply it."""
    if unsupported := re.search(r"\b(atvoss|c_api|simt_api)/", name):
        if side == "op_host":  # which often names these only on its path for the 950
            return "namespace Ops::Base { struct EleBaseTilingData; struct EleBaseTilingDataV2; }\n"
        return f'#error "tiler does not support kernels written with {unsupported[1]}"\n'
    if name == "graph/operator_reg.h":
        return include_line(INCLUDE / "host" / "operator_reg.h")
    if name == "register/device_op_impl_registry.h":  # the same TilingFunc, run on the AI CPU
        return "#define DEVICE_IMPL_OP_OPTILING(op_type) IMPL_OP(op_type)\n"
    if _TOOLKIT_HEADER.fullmatch(name):
        return ""  # all that it declares is already included
    if _LIBRARY_HEADER.fullmatch(name):
        return include_line(INCLUDE / "host" / "operator_library.h")
    return None


def include_line(path: Path) -> str:
    return f'#include "{path}"\n'


def header_flags(headers: Mapping[str, str]) -> list[str]:
    """The flags under which each name in `headers` includes its text."""
    plain = re.compile(rf"(\.\./){{0,{_DEPTH}}}(\w[\w.-]*/)*\w[\w.-]*")
    headers = {name: text for name, text in sorted(headers.items()) if plain.fullmatch(name)}
    folder = cache_folder() / "headers" / sha256(ascii(headers).encode()).hexdigest()[:32]
    inside = Path(*["_"] * _DEPTH)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, "draft")
            (draft / inside).mkdir(parents=True)
            for name, text in headers.items():
                (draft / inside / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / inside / name).write_text(text, "utf-8", "surrogateescape")
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # else another process has just made the same
                    raise
    return ["-I", str(folder / inside)]

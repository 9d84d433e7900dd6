"""Writes the C++ that the toolkit's build would put round a kernel, for one dtype and key."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cost_models.socs import Soc
from tiler.errors import InvalidRequest
from tiler.io.compiler import BuildError, preprocessed
from tiler.source.definition import Definition
from tiler.source.folder import Folder, Unit, same_name, snake_case
from tiler.source.recording.kernel import kernel_flags
from tiler.source.toolkit import FORMAT_NUMBERS, INCLUDE, KERNEL_TYPES, TYPE_NUMBERS, include_line

_ENTRY = re.compile(
    r"(?:template\s*<(?P<template>[^;{}#]*)>\s*)?(?:extern\s*\"C\"\s*)?(?:__aicore__\s+)?"
    r"(?:__schedmode__\(\d\)\s*)?__global__\s[^;{}]*?\bvoid\s+(?P<name>\w+)\s*\((?P<parameters>[^;{}]*)\)"
)
_NOT_CONDITIONAL = re.compile(r"^\s*#\s*(include|error|pragma)\b.*", re.M)
_DIRECT_LAUNCH = re.compile(r"[\w:]+\s*(?:<[^;{}]*?>\s*)?<<<[^;]*>>>[^;]*")
_KEYED_STRUCT = re.compile(r'REGISTER_TILING_FOR_TILINGKEY\s*\(\s*"([^"]*)"\s*,\s*([^;]*)\)\s*;')
_KEY_TEST = re.compile(r"\bTILING_KEY_IS\s*\(\s*(?:([1-9]\d*|0)[uUlL]*\s*\))?")


class Entry(NamedTuple):
    """A kernel's `__global__` function. `takes_types` has one entry a template parameter."""

    file: Path
    unit: Unit
    name: str
    takes_types: tuple[bool, ...]
    parameters: int


def find_entry(folder: Folder, definition: Definition, soc: Soc) -> Entry:
    name = definition.kernel_function or snake_case(definition.op_type)
    for file in folder.kernel_files(soc.architecture, definition.kernel_file or name):
        unit = folder.unit(file, "op_kernel")
        code = "\n".join(code for code in unit.code.values() if "__global__" in code)
        if len(entries := _entries(file, unit, code, name)) > 1:  # as for each chip, under #if
            macros = [flag for flag in kernel_flags(soc) if flag.startswith("-D")]
            with suppress(BuildError):
                code = preprocessed(_NOT_CONDITIONAL.sub("", code), macros)
                entries = _entries(file, unit, code, name) or entries
        has_key = any("ASCENDC_TPL_ARGS_DECL" in code for code in unit.code.values())
        if entries:
            return min(entries, key=lambda entry: bool(entry.takes_types) != has_key)
    raise InvalidRequest(
        "folder", f"no file in {folder.path / 'op_kernel'} defines the __global__ function {name}"
    )


def _entries(file: Path, unit: Unit, code: str, name: str) -> list[Entry]:
    def takes_types(match: re.Match[str]) -> tuple[bool, ...]:
        parameters = match["template"].split(",") if match["template"] else []
        return tuple(bool(re.match(r"\s*(typename|class)\b", p)) for p in parameters)

    return [
        Entry(file, unit, match["name"], takes_types(match), match["parameters"].count(",") + 1)
        for match in _ENTRY.finditer(code)
        if same_name(match["name"], name)
    ]


def keys_of(entry: Entry) -> list[int]:
    """The keys that a kernel tests with TILING_KEY_IS. None, unless all are plain numbers."""
    keys = _KEY_TEST.findall("".join(entry.unit.code.values()))
    return sorted(set(map(int, keys))) if all(keys) else []


def macro_struct_of(notes: Mapping[str, Any], op_type: str, key: int) -> str | None:
    """The BEGIN_TILING_DATA_DEF struct that the host registers for `key`."""
    registered: Mapping[str, str] = notes.get("struct_of", {})
    return registered.get(f"{op_type}_{key}") or registered.get(op_type)


def unit_text(
    entry: Entry, definition: Definition, notes: Mapping[str, Any], combination: int, key: int
) -> str:
    """`notes` are the host's, which describe its macro structs."""
    numbers = {**TYPE_NUMBERS, **{f"FORMAT_{name}": n for name, n in FORMAT_NUMBERS.items()}}
    macros = {**numbers, "TILING_KEY_VAR": f"{key}UL"}
    for port in reversed(definition.ports):
        dtype, name = port.dtypes[combination], port.name.upper()
        macros[f"DTYPE_{name}"] = KERNEL_TYPES.get(dtype, "uint8_t")
        macros[f"ORIG_DTYPE_{name}"] = dtype
        macros[f"FORMAT_{name}"] = f"FORMAT_{port.formats[combination]}"
    macros["TILER_TILING"] = _tiling_type(entry)
    # As in the toolkit, a REGISTER_TILING_DEFAULT in the entry hides the host's macro struct.
    macro_struct = macro_struct_of(notes, definition.op_type, key)
    arguments = [
        f"TypeFromId<{value}>::type" if is_type else value
        for index, is_type in enumerate(entry.takes_types)
        for value in [f"tiler_key::decode(TILER_KEY_PARAMETERS, TILING_KEY_VAR, {index})"]
    ]
    function = f"::{entry.name}<{', '.join(arguments)}>" if arguments else f"::{entry.name}"
    tensors = ", ".join(f"args[{index}]" for index in range(entry.parameters))
    return "".join(
        [
            include_line(INCLUDE / "kernel_entry.h"),
            *(f"#define {name} {value}\n" for name, value in macros.items() if name.isidentifier()),
            *(
                f"template <> struct TypeFromId<{name}> {{ using type = {c_type}; }};\n"
                for name, c_type in KERNEL_TYPES.items()
            ),
            *_macro_structs(notes, definition.op_type),
            f"using tiler_default_tiling = {macro_struct};\n" if macro_struct else "",
            _source(entry),
            f'extern "C" void tiler_entry(uint8_t** args) {{ {function}({tensors}); }}\n',
        ]
    )


def _source(entry: Entry) -> str:
    """The kernel's file, less any direct launch (`kernel<<<blocks>>>(...)`), which is not C++."""
    code = entry.unit.code[entry.file]
    if "<<<" not in code:
        return include_line(entry.file)
    code = _DIRECT_LAUNCH.sub(lambda launch: "\n" * launch[0].count("\n"), code)
    return f'#line 1 "{entry.file}"\n{code}\n'


def _tiling_type(entry: Entry) -> str:
    """What GET_TILING_DATA declares."""
    code = "".join(entry.unit.code.values())
    chosen = "tiler_default_tiling"
    for condition, struct in reversed(_KEYED_STRUCT.findall(code)):
        chosen = f"std::conditional_t<({condition}), {' '.join(struct.split())}, {chosen}>"
    return chosen


def _macro_structs(notes: Mapping[str, Any], op_type: str) -> Iterator[str]:
    """The kernel's side of the operator's macro structs, each after those that it holds."""
    structs = notes.get("structs", {})
    written = {"SoftMaxTiling"}

    def declared(name: str) -> Iterator[str]:
        if name in written:
            return
        written.add(name)
        members = ""
        for member, (c_type, count) in structs.get(name, {}).items():
            if c_type in structs:
                yield from declared(c_type)
            members += f" {c_type} {member}{f'[{count}]' if count else ''} = {{}};"
        yield f"struct alignas(8) {name} {{{members} }};\n"

    for registered, name in notes.get("struct_of", {}).items():
        if re.fullmatch(rf"{op_type}(_\d+)?", registered):
            yield from declared(name)

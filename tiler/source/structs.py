"""The layout of an operator's tiling struct, so that its fields can be shown by name."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from elftools.dwarf.die import DIE
from elftools.elf.elffile import ELFFile

from tiler.io.compiler import shared_library
from tiler.modelling import structs
from tiler.modelling.structs import Array, CType, Scalar, Struct
from tiler.source.folder import Unit
from tiler.source.host_build import host_flags
from tiler.source.toolkit import include_line

_SCALARS = {
    scalar.c_name: scalar
    for scalar in (*vars(structs).values(), Scalar("double", "d", 8), Scalar("bool", "B", 1))
    if isinstance(scalar, Scalar)
}
# DWARF's encodings of a number.
_FLOAT, _SIGNED, _SIGNED_CHAR = 4, 5, 6


def macro_struct(described: Mapping[str, Any], name: str) -> Struct:
    """From the fields that BEGIN_TILING_DATA_DEF noted."""
    members: dict[str, CType] = {}
    for member, (c_type, count) in described.get(name, {}).items():
        element = _SCALARS.get(c_type) or macro_struct(described, c_type)
        members[member] = Array(element, count) if count else element
    return Struct(name, members, macro=True)


def plain_struct(name: str, units: list[Unit]) -> Struct | None:
    """From the compiler's debugging data. None if it is not a plain run of members."""
    last = re.sub(r"<.*", "", name).rpartition("::")[2]
    defines = re.compile(rf"\b(struct|class)\s+(alignas\(\w+\)\s+)?{re.escape(last)}\b[^;(]*\{{")
    for unit in units:
        for file, code in unit.code.items():
            if defines.search(code):
                source = f"{include_line(file)}{name} tiler_probe;\n"
                return _probed(shared_library(source, [*host_flags(), "-g2", *unit.flags]))
    return None


def words(size: int) -> Struct:
    """For bytes whose layout is not known."""
    element = structs.u8 if size % 4 else structs.u32
    return Struct("TilingData", {"words": element[size // element.size]})


def _probed(library: Path) -> Struct | None:
    with library.open("rb") as stream:
        for unit in ELFFile(stream).get_dwarf_info().iter_CUs():
            for entry in unit.get_top_DIE().iter_children():
                if _value(entry, "name") == b"tiler_probe":
                    try:
                        found = _c_type(entry)
                    except KeyError:  # packed, or with a union, a pointer or a bit field
                        return None
                    return found if isinstance(found, Struct) else None
    return None


def _value(entry: DIE, attribute: str) -> Any:
    return getattr(entry.attributes.get(f"DW_AT_{attribute}"), "value", None)


def _c_type(user: DIE) -> CType:
    """The type of a variable, member or typedef."""
    entry = user.get_DIE_from_attribute("DW_AT_type")
    tag = str(entry.tag).removeprefix("DW_TAG_")
    if tag == "base_type":
        encoding, size = _value(entry, "encoding"), _value(entry, "byte_size")
        if encoding == _FLOAT:
            return _SCALARS[{4: "float", 8: "double"}[size]]
        return _SCALARS[f"{'' if encoding in (_SIGNED, _SIGNED_CHAR) else 'u'}int{8 * size}_t"]
    if tag in ("typedef", "const_type", "volatile_type", "enumeration_type"):
        return _c_type(entry)
    if tag == "array_type":
        element = _c_type(entry)
        for bound in reversed(list(entry.iter_children())):
            element = Array(element, bound.attributes["DW_AT_upper_bound"].value + 1)
        return element
    members = {
        (_value(member, "name") or b"base").decode(): member
        for member in entry.iter_children()
        if _value(member, "data_member_location") is not None
    }
    if tag not in ("structure_type", "class_type") or not members:
        raise KeyError(tag)
    name = re.sub(r"\W", "_", (_value(entry, "name") or b"Unnamed").decode())
    types = {member: _c_type(entry) for member, entry in members.items()}
    offsets = {member: _value(entry, "data_member_location") for member, entry in members.items()}
    for struct in (Struct(name, types), Struct(name, types, macro=True)):
        if (struct.offsets, struct.size) == (offsets, _value(entry, "byte_size")):
            return struct
    raise KeyError(name)

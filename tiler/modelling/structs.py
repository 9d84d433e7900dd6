"""A tiling struct, declared once. Its layout, bytes and parsing all come from the declaration."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from cost_models.ops import round_up
from tiler.errors import ModelError, shown

Fields: TypeAlias = dict[str, Any]


class FieldOverflow(ModelError):
    """A value that its field's type cannot hold."""


@dataclass(frozen=True)
class Scalar:
    c_name: str
    code: str  # in the struct module
    size: int

    @property
    def alignment(self) -> int:
        return self.size

    @property
    def least(self) -> int:
        """Of an integer type, as is `most`."""
        return -self.most - 1 if self.code.islower() else 0

    @property
    def most(self) -> int:
        return (1 << 8 * self.size - self.code.islower()) - 1

    def __getitem__(self, length: int) -> "Array":
        return Array(self, length)


@dataclass(frozen=True)
class Array:
    element: "CType"
    length: int

    @property
    def size(self) -> int:
        return self.element.size * self.length

    @property
    def alignment(self) -> int:
        return self.element.alignment

    def __getitem__(self, length: int) -> "Array":
        """As in C: `i64[3][4]` is three rows of four."""
        return Array(self.element[length], self.length)


class Leaf(NamedTuple):
    """One number in a struct. `path` is how C names it, such as `split.a_i` or `strides[1][0]`."""

    path: str
    offset: int
    type: Scalar


class Struct:
    """Members in declaration order, little-endian, with zeroed padding.

    `macro=True` gives the layout of `BEGIN_TILING_DATA_DEF`, whose structs start on 8 bytes and
    are padded to a multiple of 8.
    """

    def __init__(self, name: str, members: Mapping[str, "CType"], *, macro: bool = False) -> None:
        for word in (name, *members):
            if not (word.isascii() and word.isidentifier()):
                raise ModelError(f"{word!r} is not a name in C")
        self.name = name
        self.members = dict(members)
        self.alignment: int = 8 if macro else max(m.alignment for m in members.values())
        self.offsets: dict[str, int] = {}
        end = 0
        for member_name, member in members.items():
            self.offsets[member_name] = round_up(end, member.alignment)
            end = self.offsets[member_name] + member.size
        self.size: int = round_up(end, self.alignment)
        self.is_flat = all(isinstance(member, Scalar) for member in members.values())
        self.leaves = list(_leaves(self, "", 0))
        self._format = _format(self.leaves, self.size)

    def __getitem__(self, length: int) -> Array:
        return Array(self, length)

    def is_like(self, other: "Struct") -> bool:
        """Whether C would declare both alike."""
        return (self.name, self.size, self.leaves) == (other.name, other.size, other.leaves)

    def flatten(self, fields: Mapping[str, Any]) -> list[Any]:
        """The value of each of `leaves`."""
        values: list[Any] = []
        _flatten(self, fields, values)
        return values

    def pack(self, fields: Mapping[str, Any]) -> bytes:
        values = self.flatten(fields)
        try:
            return struct.pack(self._format, *values)
        except (struct.error, OverflowError):
            leaf, value = next(p for p in zip(self.leaves, values, strict=True) if not _fits(*p))
            raise FieldOverflow(
                f"{self.name}.{leaf.path} is {shown(value)}, which {leaf.type.c_name} cannot hold"
            ) from None

    def unpack(self, data: bytes) -> Fields:
        fields: Fields = _nest(self, iter(struct.unpack(self._format, data)))
        return fields


CType: TypeAlias = Scalar | Array | Struct

i8, u8 = Scalar("int8_t", "b", 1), Scalar("uint8_t", "B", 1)
i16, u16 = Scalar("int16_t", "h", 2), Scalar("uint16_t", "H", 2)
i32, u32 = Scalar("int32_t", "i", 4), Scalar("uint32_t", "I", 4)
i64, u64 = Scalar("int64_t", "q", 8), Scalar("uint64_t", "Q", 8)
f32 = Scalar("float", "f", 4)


def _leaves(ctype: CType, path: str, offset: int) -> Iterator[Leaf]:
    if isinstance(ctype, Scalar):
        yield Leaf(path, offset, ctype)
    elif isinstance(ctype, Array):
        for i in range(ctype.length):
            yield from _leaves(ctype.element, f"{path}[{i}]", offset + i * ctype.element.size)
    else:
        for name, member in ctype.members.items():
            inner = f"{path}.{name}" if path else name
            yield from _leaves(member, inner, offset + ctype.offsets[name])


def _format(leaves: list[Leaf], size: int) -> str:
    parts, end = ["<"], 0
    for leaf in leaves:
        parts.append("x" * (leaf.offset - end) + leaf.type.code)
        end = leaf.offset + leaf.type.size
    return "".join(parts) + "x" * (size - end)


def _fits(leaf: Leaf, value: object) -> bool:
    try:
        struct.pack("<" + leaf.type.code, value)
    except (struct.error, OverflowError):
        return False
    return True


def _flatten(ctype: Array | Struct, value: Any, values: list[Any]) -> None:
    if isinstance(ctype, Struct):
        if value.keys() != ctype.members.keys():
            missing = [name for name in ctype.members if name not in value]
            extra = [name for name in value if name not in ctype.members]
            what = f"leave out {missing}" if missing else f"hold {extra}, which it does not declare"
            raise ModelError(f"the fields for {ctype.name} {what}")
        if ctype.is_flat:
            values += map(value.__getitem__, ctype.members)
            return
        for name, member in ctype.members.items():
            if isinstance(member, Scalar):
                values.append(value[name])
            else:
                _flatten(member, value[name], values)
    elif len(value) != ctype.length:
        raise ModelError(f"an array of {ctype.length} was given {len(value)} values")
    elif isinstance(ctype.element, Scalar):
        values += value
    else:
        for item in value:
            _flatten(ctype.element, item, values)


def _nest(ctype: Array | Struct, values: Iterator[Any]) -> Any:
    if isinstance(ctype, Struct):
        if ctype.is_flat:
            return dict(zip(ctype.members, values))  # noqa: B905  (`values` goes on past them)
        return {
            name: next(values) if isinstance(member, Scalar) else _nest(member, values)
            for name, member in ctype.members.items()
        }
    if isinstance(ctype.element, Scalar):
        return list(islice(values, ctype.length))
    return [_nest(ctype.element, values) for _ in range(ctype.length)]

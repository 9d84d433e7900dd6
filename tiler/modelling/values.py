"""Integers, shapes and attrs as callers give them, in Python, JSON or text."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

import numpy as np

from cost_models.ops import Int
from tiler.errors import InvalidRequest, ModelError, shown, unknown
from tiler.modelling.dtypes import parse_dtype

Shape: TypeAlias = tuple[Int, ...]

MAX_RANK = 64
MAX_NAMES = 1024
MAX_ELEMENTS = 1 << 40
MAX_FLOAT = float(np.finfo(np.float32).max)
_SEPARATOR = re.compile(r"\s*,\s*|(?<=[0-9A-Z])\s*[x*]\s*(?=[0-9A-Z])|(?<=\d)X(?=\d)|\s+")
# What a Chinese keyboard or a word processor puts in place of ASCII.
_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_TO_ASCII |= {0xD7: ord("x"), 0x2212: ord("-"), 0x3001: ord(",")}
# No list has an entry such as `048`, so its zero shows that the comma before it groups digits.
_THOUSANDS = re.compile(r"[0-9](,\s?|\s)0[0-9]{2}(?![0-9])")
# Only a spreadsheet groups digits with these marks, so they never separate dimensions.
_GROUPED = re.compile(r"(?<![0-9])[1-9][0-9]{0,2}([\xa0\u2009\u202f'\u2019][0-9]{3})+(?![0-9])")
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")


def parse_integer(value: object, key: str, least: int | None = None) -> int:
    if type(value) is int:
        number = value
    elif isinstance(value, int | np.integer) and not isinstance(value, bool):
        number = int(value)
    elif isinstance(value, float | np.floating) and float(value).is_integer():
        number = int(float(value))
    else:
        refuse_thousands(value, key)
        raise InvalidRequest(key, f"{shown(value)} is not a whole number")
    if number.bit_length() > 62:
        raise InvalidRequest(key, f"{shown(number)} is too large; the limit is 2^62")
    if least is not None and number < least:
        raise InvalidRequest(key, f"must be at least {least}, not {number}")
    return number


def parse_shape(value: object, key: str = "shape") -> Shape:
    """A scalar, `[]`, counts as `[1]`."""
    if type(value) is not list and type(value) is not tuple:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        if not isinstance(value, list | tuple):
            raise InvalidRequest(key, f"must be a list such as [8, 4096], not {shown(value)}")
    if len(value) > MAX_RANK:
        raise InvalidRequest(key, f"has {len(value)} dimensions; the limit is {MAX_RANK}")
    for size in value:
        if type(size) is not int or not 0 < size <= MAX_ELEMENTS:
            return tuple(_dimension(size, key) for size in value)
    return tuple(value) or (1,)


def _dimension(value: object, key: str) -> int:
    if value is None or (isinstance(value, str) and value.isidentifier()):
        raise InvalidRequest(key, f"{shown(value)} is a dynamic dimension; give its size")
    size = parse_integer(value, key)
    if size == 0:
        raise InvalidRequest(key, "the tensor is empty, so there is nothing to launch")
    if size in (-1, -2):
        raise InvalidRequest(key, f"the negative size {size} marks a dynamic shape; give its size")
    if size < 0:
        raise InvalidRequest(key, f"a dimension cannot be negative, as {size} is")
    if size > MAX_ELEMENTS:
        raise InvalidRequest(key, f"a dimension of {size} is past the limit of 2^40 elements")
    return size


def count_elements(shape: Shape, key: str = "shape") -> Int:
    """The size of a tensor, which is refused past the limit."""
    elements: Int = prod(shape)
    if type(elements) is not int:
        return elements.limited_product(shape, MAX_ELEMENTS)  # dynamic, so judged at run time
    if elements > MAX_ELEMENTS:
        raise InvalidRequest(key, f"{list(shape)} is past the limit of 2^40 elements")
    return elements


def as_ascii(text: str) -> str:
    """With ASCII in place of its look-alikes, such as a wide comma or a multiplication sign."""
    return text if text.isascii() else text.translate(_TO_ASCII)


def has_thousands(text: str) -> bool:
    """True of `4,096`, whose zero shows that it is no list, and not of `16,384`."""
    return bool(_THOUSANDS.search(text))


def refuse_thousands(value: object, key: str) -> None:
    if isinstance(value, str) and has_thousands(value):
        raise InvalidRequest(key, f"write {shown(value)} without thousands separators")


def integer_from_text(text: str) -> int | str:
    """The number that `text` spells; else the text, for a parser to refuse by name."""
    text = _as_typed(text)
    return int(text) if _INTEGER.fullmatch(text) else text


def list_from_text(text: str) -> list[int | str]:
    """Reads `8,4096`, `[8, 4096]`, `(8,)`, `8 4096`, `8x4096` and `Bx4096`.

    `1,048,576` stays one piece of text, for a parser to refuse.
    """
    inner = _as_typed(text).removeprefix("[").removesuffix("]").removeprefix("(").removesuffix(")")
    inner = inner.strip().removesuffix(",")
    if has_thousands(inner):
        return [inner]
    return [integer_from_text(part) for part in _SEPARATOR.split(inner)] if inner else []


def _as_typed(text: str) -> str:
    return _GROUPED.sub(lambda number: re.sub("[^0-9]", "", number[0]), as_ascii(text)).strip()


REQUIRED: Any = object()


class Where(TypedDict, total=False):
    """Where a TilingFunc finds an attr. See `Attr`."""

    index: int
    tensor: tuple[Literal["Input", "Output"], int] | None
    constant: bool


@dataclass(frozen=True)
class Attr:
    """One of a kernel's attrs. `parse` takes the value and its key, and returns a hashable."""

    kind: str
    about: str
    parse: Callable[[Any, str], Any]
    from_text: Callable[[str], Any]
    default: Any = REQUIRED
    options: tuple[str, ...] = ()
    least: float | None = None
    most: float | None = None
    is_axis: bool = False
    index: int | None = None  # of the OpDef's attr that it is
    # The tensor whose shape, dtype or values it is or, for a boolean, whether that is there.
    tensor: tuple[Literal["Input", "Output"], int] | None = None
    constant: bool = False  # it says how the kernel was built, so no operator's call has it

    def __post_init__(self) -> None:
        if (self.index is not None) + (self.tensor is not None) + self.constant > 1:
            raise ModelError("an attr takes only one of index=, tensor= and constant=True")
        sides = {"shape": ("Input", "Output"), "dtype": ("Input", "Output"), "option": ()}
        allowed = ("Attr",) if self.tensor is None else sides.get(self.kind, ("Input",))
        match self.place:
            case None:
                pass
            case (side, int(number)) if side in allowed and number >= 0:
                pass
            case _:
                raise ModelError(f"a host cannot read this {self.kind} attr from {self.place}")

    @property
    def place(self) -> tuple[str, int] | None:
        return self.tensor if self.index is None else ("Attr", self.index)


def _within(number: Any, key: str, least: float | None, most: float | None) -> Any:
    if least is not None and number < least:
        raise InvalidRequest(key, f"must be at least {least}, not {number}")
    if most is not None and number > most:
        raise InvalidRequest(key, f"must be at most {most}, not {number}")
    return number


def shape_attr(about: str, default: Shape = REQUIRED, **where: Unpack[Where]) -> Attr:
    return Attr("shape", about, parse_shape, list_from_text, default, **where)


def names_attr(
    about: str, parse_name: Callable[[object, str], str], default: tuple[str, ...] = ()
) -> Attr:
    """A list of names; one name alone counts as a list of one."""

    def parse(value: object, key: str) -> tuple[str, ...]:
        names = value if isinstance(value, (list, tuple)) else [value]
        if len(names) > MAX_NAMES:
            raise InvalidRequest(key, f"has {len(names)} entries; the limit is {MAX_NAMES}")
        return tuple([parse_name(name, key) for name in names])

    def from_text(text: str) -> list[str]:
        return re.findall(r"[^\s,;'\"\[\]]+", text)

    return Attr("names", about, parse, from_text, default, constant=True)


def integer_attr(
    about: str,
    default: int = REQUIRED,
    *,
    least: int | None = None,
    most: int | None = None,
    **where: Unpack[Where],
) -> Attr:
    def parse(value: object, key: str) -> Any:
        return _within(parse_integer(value, key), key, least, most)

    return Attr("integer", about, parse, integer_from_text, default, (), least, most, **where)


def axis_attr(about: str, default: int = REQUIRED, **where: Unpack[Where]) -> Attr:
    """An axis of the first input. It is always a plain int, so it can index a shape."""
    return Attr("integer", about, parse_integer, integer_from_text, default, is_axis=True, **where)


def values_attr(
    about: str,
    default: Sequence[int] = REQUIRED,
    *,
    least: int | None = None,
    most: int | None = None,
    **where: Unpack[Where],
) -> Attr:
    """A list of integers, such as paddings."""

    def parse(value: object, key: str) -> tuple[int, ...]:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        numbers = value if isinstance(value, list | tuple) else [value]
        if len(numbers) > MAX_RANK:
            raise InvalidRequest(key, f"has {len(numbers)} entries; the limit is {MAX_RANK}")
        return tuple(_within(parse_integer(n, key), key, least, most) for n in numbers)

    default = default if default is REQUIRED else tuple(default)
    return Attr("values", about, parse, list_from_text, default, (), least, most, **where)


def float_attr(
    about: str,
    default: float = REQUIRED,
    *,
    least: float | None = None,
    most: float | None = None,
    **where: Unpack[Where],
) -> Attr:
    def parse(value: object, key: str) -> float:
        is_number = isinstance(value, int | float | np.integer | np.floating)
        number: Any = value.item() if isinstance(value, np.generic) else value
        if not is_number or isinstance(value, bool) or not abs(number) <= MAX_FLOAT:
            raise InvalidRequest(key, f"{shown(value)} is not a number that a float32 can hold")
        return float(_within(number, key, least, most))

    def from_text(text: str) -> float | str:
        try:
            return float(_as_typed(text))
        except ValueError:
            return text

    default = default if default is REQUIRED else float(default)
    return Attr("float", about, parse, from_text, default, (), least, most, **where)


def boolean_attr(about: str, default: bool = False, **where: Unpack[Where]) -> Attr:
    def parse(value: object, key: str) -> bool:
        if isinstance(value, int | np.integer | np.bool_) and value in (0, 1):
            return bool(value)
        raise InvalidRequest(key, f"must be true or false, not {shown(value)}")

    def from_text(text: str) -> int | str:
        return {"true": True, "false": False}.get(text.strip().lower(), integer_from_text(text))

    return Attr("boolean", about, parse, from_text, default, **where)


def option_attr(
    about: str, options: tuple[str, ...], default: str = REQUIRED, **where: Unpack[Where]
) -> Attr:
    def parse(value: object, key: str) -> str:
        if isinstance(value, str) and value in options:
            return value
        raise unknown(key, value, options)

    return Attr("option", about, parse, str.strip, default, options, **where)


def dtype_attr(
    about: str, options: Sequence[str], default: str = REQUIRED, **where: Unpack[Where]
) -> Attr:
    """The name of another tensor's dtype."""
    names = tuple(parse_dtype(option).name for option in options)
    if "index" in where:
        raise ModelError("a dtype is a tensor's, so give tensor=")

    def parse(value: object, key: str) -> str:
        if (name := parse_dtype(value, key).name) in names:
            return name
        raise unknown(key, name, names)

    default = default if default is REQUIRED else parse(default, "default")
    return Attr("dtype", about, parse, str.strip, default, names, **where)

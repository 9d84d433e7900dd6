"""The arithmetic of a split over cores and tiles, and what a struct's field may say about it.

Formulas are text, so that the search, the generated header and a saved kernel file all use the
same ones. Sizes are in items, which are elements or else whole rows. The first `big_cores` cores
take `big` items each and the others `small`; a tail-core split is the case of one small core.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from types import CodeType
from typing import Any

from cost_models.ops import ceil_div, maximum, minimum, round_up

_FUNCTIONS = {f.__name__: f for f in (ceil_div, maximum, minimum, round_up)}

# Both splits start from `total`, the cores to use at most, and the `unit` to which the kernel
# pads the tensor.
BIG_AND_SMALL_CORES = {
    "padded": "round_up(total, unit)",
    "cores": "minimum(most_cores, padded // unit)",
    "small": "padded // unit // cores * unit",
    "big": "small + unit",
    "big_cores": "padded // unit % cores",
}
TAIL_CORE = {
    "padded": "round_up(total, unit)",
    "big": "round_up(ceil_div(padded, most_cores), grain)",
    "cores": "ceil_div(padded, big)",
    "big_cores": "cores - 1",
    "small": "padded - big_cores * big",
}
EVEN_TILES = {"tile": "round_up(ceil_div(big, ceil_div(big, most_tile)), tile_grain)"}

OF_THE_PLAN = ("cores", "big_cores", "big", "small", "tile")
_OF_THE_SPLIT = (
    "cores",
    "big_cores",
    "cores - big_cores",
    "cores - 1",
    "big_cores * big",
    "small - (padded - total)",  # the last core, without padding
    "(small - 1) % tile + 1 - (padded - total)",  # and its last tile
)
_OF_A_SHARE = (
    "{0}",
    "round_up({0}, block)",
    "ceil_div({0}, tile)",
    "{0} // tile",
    "({0} - 1) // tile",
    "{0} // tile + 1",
    "({0} - 1) % tile + 1",
    "{0} % tile",
    "round_up(({0} - 1) % tile + 1, block)",
    "round_up({0} % tile, block)",
)
# A length may be held in elements, bytes or 32 B blocks, or be that of both halves of a queue.
UNITS = ("{}", "({}) * itemsize", "({}) // block", "({}) * 2", "({}) // 2")


def meanings(row: int = 1) -> Iterator[str]:
    """What a field is tried against, the plainest formula first. An item has `row` elements."""
    shares = [formula.format(share) for formula in _OF_A_SHARE for share in ("small", "big")]
    # Some lengths are rounded up to a 256 B repeat, and a mask has a bit for each element.
    others = ("round_up({}, 8 * block)", "({}) // 8") if row == 1 else (f"({{}}) * {row}",)
    for unit in (*UNITS, *others, "({}) // unit"):
        for formula in ("total", "padded", "tile", *shares, *_OF_THE_SPLIT):
            yield (unit.replace("({})", "{}") if formula.isidentifier() else unit).format(formula)


def evaluate(formula: str, values: Mapping[str, Any]) -> Any:
    """On integers or on NumPy arrays. Formulas are this module's own, never a user's text."""
    return eval(_compiled(formula), _FUNCTIONS, values)


def assign(formulas: Mapping[str, str], values: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, and each formula's value under its name. Later formulas see earlier ones."""
    known = dict(values)
    for name, formula in formulas.items():
        known[name] = evaluate(formula, known)
    return known


def uses(formula: str, names: Iterable[str]) -> bool:
    return not set(names).isdisjoint(_compiled(formula).co_names)


def in_cpp(formula: str) -> str:
    """Nothing here is negative, so C's division is Python's."""
    return formula.replace("//", "/")


@cache
def _compiled(formula: str) -> CodeType:
    return compile(formula, "<formula>", "eval")

"""The vocabulary in which a kernel's model is written."""

from cost_models.ops import (
    Bool,
    Int,
    ceil_div,
    ceil_log2,
    gcd,
    implies,
    lookup,
    maximum,
    minimum,
    negate,
    round_down,
    round_up,
    where,
)
from tiler.modelling.lookups import lookup_row
from tiler.modelling.plan import Plan
from tiler.modelling.space import Space
from tiler.modelling.splits import (
    MAX_TILE,
    EvenSplit,
    Split,
    even_piece,
    split_cores,
    split_evenly,
    split_tiles,
)

__all__ = [
    "MAX_TILE",
    "Bool",
    "EvenSplit",
    "Int",
    "Plan",
    "Space",
    "Split",
    "ceil_div",
    "ceil_log2",
    "even_piece",
    "gcd",
    "implies",
    "lookup",
    "lookup_row",
    "maximum",
    "minimum",
    "negate",
    "round_down",
    "round_up",
    "split_cores",
    "split_evenly",
    "split_tiles",
    "where",
]

"""A softmax's maximum and sum in one pass over streamed rows.

The sum is kept relative to the maximum so far, and is rescaled whenever that grows. Source:
Milakov and Gimelshein, "Online normalizer calculation for softmax", 2018.
"""

import numpy as np

from tiler.kernels.fused.compiler import reducing
from tiler.kernels.fused.compiler.forms import UNIT, Form, Value
from tiler.kernels.fused.compiler.nodes import Constant, Node
from tiler.kernels.fused.compiler.steps import Broadcast, Compute, Spread, Step
from tiler.kernels.fused.language.terms import FLOAT32


def maximum_under(total: Node) -> Node | None:
    """The node `max(x)`, if `total` is `sum(exp(x - max(x)))`."""
    match total:
        case Node("Reduce", mode="Add", args=[Node("Exp", args=[Node("Sub", args=[x, top])])]):
            return top if (top.op, top.mode, top.args) == ("Reduce", "Max", (x,)) else None
    return None


class RunningSum:
    """Each method gives steps. `top` and `total` have a value for each row, in `form`."""

    def __init__(self, form: Form) -> None:
        self.form = form
        # `base` is the maximum too, but finite, so that a stretch of -inf gives 0 and no NaN.
        self.top, self.base, self.total = (Value(FLOAT32, form) for _ in range(3))

    def start(self) -> list[Step]:
        lowest = Constant(float(np.finfo(np.float32).min))
        return [
            reducing.identity("Max", self.top),
            Compute([self.base], (), "Duplicate", lowest),
            reducing.identity("Add", self.total),
        ]

    def take(self, x: Value) -> list[Step]:
        """For each tile."""
        largest, base = reducing.of_rows("Max", x, self.form), Value(FLOAT32, self.form)
        spread = Form.COLUMN_BLOCKS if self.form is Form.COLUMN else Form.ONE_BLOCK
        blocks = Value(FLOAT32, spread, 4 * UNIT)
        shifted, powers = Value(FLOAT32, x.layout), Value(FLOAT32, x.layout)
        added = reducing.of_rows("Add", powers, self.form)
        return [
            largest,
            reducing.Accumulate((), [largest.writes[0], self.top], "Max"),
            Compute([base], [self.top, self.base], "Max"),
            Spread([blocks], [base]),
            Broadcast([shifted], [x, blocks], "Sub"),
            Compute([powers], [shifted], "Exp"),
            added,
            *self.rescale(base),
            reducing.Accumulate((), [added.writes[0], self.total], "Add"),
            reducing.Accumulate((), [base, self.base], "Max"),
        ]

    def rescale(self, base: Value) -> list[Step]:
        """Makes the total relative to a new `base`."""
        gap, factor = Value(FLOAT32, self.form), Value(FLOAT32, self.form)
        return [
            Compute([gap], [self.base, base], "Sub"),
            Compute([factor], [gap], "Exp"),
            reducing.Accumulate((), [factor, self.total], "Mul"),
        ]

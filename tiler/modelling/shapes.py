"""Broadcasting, and the fewest dimensions that describe it."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from cost_models.ops import Int
from tiler.errors import InvalidRequest
from tiler.ir.expr import Expr
from tiler.modelling.values import Shape


class View(NamedTuple):
    """An output's dimensions and, for each input, whether it varies along each of them."""

    sizes: Shape
    varies: tuple[tuple[bool, ...], ...]
    parts: Sequence[Sequence[Int]] = ()  # the dimensions that were merged into each

    def input_shape(self, which: int) -> Shape:
        pairs = zip(self.sizes, self.varies[which], strict=True)
        return tuple([size if varies else 1 for size, varies in pairs])


def merged_view(output: Shape, inputs: Sequence[Shape]) -> View:
    """Drops dimensions of 1 and merges neighbours that every input treats alike."""
    padded = [(1,) * (len(output) - len(shape)) + shape for shape in inputs]
    parts: list[list[Int]] = []
    patterns: list[list[bool]] = []
    for size, *of_inputs in zip(output, *padded, strict=True):
        if _is_one(size):
            continue
        pattern = [not _is_one(of_input) for of_input in of_inputs]
        if patterns and patterns[-1] == pattern:
            parts[-1].append(size)
        else:
            parts.append([size])
            patterns.append(pattern)
    if not parts:
        return View((1,), ((False,),) * len(inputs))
    return View(tuple(map(prod, parts)), tuple(zip(*patterns, strict=True)), parts)


def _is_one(size: Int) -> bool:
    """Whether to drop a dimension. Keeping a 1 is harmless, so a trace need not fork on each."""
    one = size == 1
    return one.scope.decide(one, optional=True) if isinstance(one, Expr) else bool(one)


def row_major(shape: Sequence[Int]) -> list[Int]:
    """Strides in elements."""
    strides = [1] * len(shape)
    for i in range(len(shape) - 1, 0, -1):
        strides[i - 1] = strides[i] * shape[i]
    return strides


def require_broadcast(key: str, shape: Shape, target: Shape) -> None:
    if len(shape) > len(target):
        reason = "it has more dimensions"
    else:
        for size, wanted in zip(shape[::-1], target[::-1], strict=False):
            if (size == 1) is not True and (size == wanted) is not True:
                reason = f"aligned from the right, {size} is neither 1 nor {wanted}"
                break
        else:
            return
    raise InvalidRequest(key, f"{list(shape)} does not broadcast to {list(target)}: {reason}")

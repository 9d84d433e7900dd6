"""A node of a model's graph, as data."""

from typing import Any

from cost_models.ops import Int

INT64_MAX = (1 << 63) - 1
MAX_SHIFT = 62


class Node:
    """A variable (`op` is "var", and it has a `label`) or an operation on `args`.

    Its value is from `lo` to `hi`. `inputs` has a bit for each variable that it depends on.
    `number` counts up from the first node of its scope, so operands come before their users.
    """

    __slots__ = ("args", "hi", "inputs", "label", "lo", "name", "number", "op", "scope")
    label: str

    def __init__(
        self, scope: Any, op: str, args: tuple[Int, ...], lo: int, hi: int, inputs: int
    ) -> None:
        self.scope, self.op, self.args = scope, op, args
        self.lo, self.hi, self.inputs = lo, hi, inputs
        self.number = len(scope.nodes)
        self.name = f"v{self.number}"

    @property
    def is_of_sizes(self) -> bool:
        """Whether it depends on parameters alone, and so is the same for all candidates."""
        return not self.inputs & ~self.scope.parameters

    def __repr__(self) -> str:
        return self.label if self.op == "var" else f"<{self.op} in {self.lo}..{self.hi}>"


def bounds(value: Int) -> tuple[int, int]:
    return (value.lo, value.hi) if isinstance(value, Node) else (value, value)


def inputs_of(value: Int) -> int:
    return value.inputs if isinstance(value, Node) else 0

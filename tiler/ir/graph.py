"""A traced model, as data: its choices and their candidates, its rules and its cost."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from cost_models.ops import Bool, Int
from tiler.ir.expr import Expr

T = TypeVar("T")
_MOST_CACHED = 64


class Step(NamedTuple):
    """A counter of the quick search, from 0 to below `count`. It waits at 0 until its `stage`."""

    name: str
    variable: Expr
    count: Int
    stage: int


class Choice(NamedTuple):
    """An integer from `lo` to `hi`, bounds that `rule` names.

    The quick search gives it the value `tried`, which may depend on steps and on earlier choices,
    and goes on only where `keep` holds.
    """

    name: str
    variable: Expr
    lo: Int
    hi: Int
    tried: Int
    keep: Bool
    rule: str


class Rule(NamedTuple):
    name: str
    holds: Bool
    advice: str | Callable[[], str] = ""
    amounts: tuple[Int, Int, str] | None = None  # of a capacity: need, have, unit


@dataclass(eq=False)
class Branch:
    """One way through a model's `branch` calls, and through its Python branches on sizes."""

    taken: dict[str, int] = field(default_factory=dict)
    places: list[int] = field(default_factory=list)  # of `taken`, among their options
    needs_pin: set[str] = field(default_factory=set)  # of `taken`: not among the `tries`
    order: list[str] = field(default_factory=list)  # of `taken` and `choices`, as declared
    steps: list[Step] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    lower_bounds: list[Int] = field(default_factory=list)
    cycles: Int = 0
    result: Any = None  # whatever else its tracer's caller wanted of the model's plan
    _made: dict[Any, Any] = field(default_factory=dict)

    def cached(self, key: Any, make: Callable[[], T]) -> T:
        """What a back end has made of this branch, such as a program for one set of pins."""
        made: T | None = self._made.get(key)
        if made is None:
            if len(self._made) >= _MOST_CACHED:
                self._made.clear()
            made = self._made[key] = make()
        return made

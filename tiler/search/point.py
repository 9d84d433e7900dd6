"""The space in which each choice is one integer."""

from collections.abc import Mapping, Sequence
from typing import Any

from cost_models.ops import Bool, Int
from tiler.errors import Infeasible
from tiler.modelling import Space
from tiler.modelling.space import Advice
from tiler.search.task import DeadEnd


class Point(Space):
    """Runs a model in Python integers, which cannot wrap.

    A rule that fails raises Infeasible if `strict`, and is otherwise listed in `broken`.
    """

    def __init__(self, choices: Mapping[str, int], *, strict: bool) -> None:
        self._choices = choices
        self._strict = strict
        self.used: dict[str, int] = {}
        self.broken: list[str] = []

    def choose(self, name: str, lo: Int, hi: Int, *, rule: str = "", **_: Any) -> int:
        if name not in self._choices:
            raise DeadEnd(name, f"the choice {name} is missing")
        value = self.used[name] = self._choices[name]
        if not lo <= value <= hi:
            self.require(rule or name, False, f"{name} ranges from {lo} to {hi}")
        return value

    def branch(self, name: str, options: Sequence[int], tries: Sequence[int] | None = None) -> int:
        if self._choices.get(name) not in options:
            raise DeadEnd(name, f"{name} can only be {', '.join(map(str, options))}")
        value = self.used[name] = self._choices[name]
        return value

    def require(self, rule: str, holds: Bool, advice: Advice = "") -> None:
        if not holds:
            if self._strict:
                words = advice() if callable(advice) else advice
                raise Infeasible(f"{self.used} breaks {rule}. {words}".strip(), (rule,))
            self.broken.append(rule)

"""A model declares choices and rules to a Space, and never knows which kind it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias

from cost_models.ops import Bool, Int, minimum
from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES, Soc
from tiler.modelling.structs import Scalar

Advice: TypeAlias = str | Callable[[], str]  # a function, if its words depend on sizes
Tries: TypeAlias = Callable[[Int], Int] | Sequence[Int]


class Space(ABC):
    @abstractmethod
    def choose(
        self,
        name: str,
        lo: Int,
        hi: Int,
        *,
        tries: Tries | None = None,
        count: Int = 1,
        keep: Callable[[Int], Bool] | None = None,
        stage: int = 0,
        rule: str = "",
    ) -> Int:
        """A free integer from `lo` to `hi`, bounds that may depend on the problem only.

        The quick search looks at the values in the list `tries`, or at `tries(k)` for `k` below
        `count`, each moved into the domain; with no `tries`, at the whole domain. `keep(value)`
        thins them. All three may use earlier choices. A choice of a later `stage` stays at its
        first value until the stages before it are settled. `rule` names what the bounds stand for.
        """

    def step(self, name: str, count: Int, stage: int = 0) -> Int:
        """A `k` below `count`, for the tries of several choices whose values come in sets.

        It is no choice, so only tries may use it.
        """
        return 0

    @abstractmethod
    def branch(self, name: str, options: Sequence[int], tries: Sequence[int] | None = None) -> int:
        """A choice that is a plain int, fit for a Python `if`: the model runs once for each.

        The quick search runs `tries` only, unless a pin asks for another option.
        """

    @abstractmethod
    def require(self, rule: str, holds: Bool, advice: Advice = "") -> None:
        """A named rule. `advice` tells a caller whom it stops what would work."""

    def fits(self, rule: str, need: Int, have: Int, unit: str = "B", advice: Advice = "") -> None:
        """A capacity, so that a refusal can say how much is needed and how much there is."""
        self.require(rule, need <= have, advice)

    def at_least(self, cycles: Callable[[], Int]) -> None:  # noqa: B027
        """Gives a lower bound on the cost, with which a search can skip candidates.

        The bound may use the choices made so far. Generated C++ is fastest with one after each
        group of choices, since it can then skip all the loops inside.
        """

    def cores(
        self, most: Int, useful: Int = None, keep: Callable[[Int], Bool] | None = None
    ) -> Int:
        """The choice `cores`. The quick search goes no higher than `useful`."""
        count = most if useful is None else minimum(most, useful)
        odd = count // 2 * 2 + 1

        def tries(k: Int) -> Int:
            # Visit the counts 8 apart, so that a good one comes early and `at_least` can then rule
            # out most of the others.
            return count - 8 * k % odd

        return self.choose("cores", 1, most, tries=tries, count=odd, keep=keep, rule="core_count")

    def fits_ub(self, need: Int, soc: Soc, advice: str = "") -> None:
        """`advice` names what would need less, such as another value of an attr."""
        advice = advice or "no tiling with these sizes and pins needs less"
        self.fits("ub_capacity", need, soc.ub_bytes, "B", advice)

    def block_aligned(self, elements: Int, itemsize: int) -> None:
        per_block = BLOCK_BYTES // itemsize
        advice = f"DataCopy moves whole 32 B blocks, so take a multiple of {per_block} elements"
        self.require("align_32", elements % per_block == 0, advice)

    def register_aligned(self, elements: Int, itemsize: int) -> None:
        per_register = REGISTER_BYTES // itemsize
        advice = f"a vector repeat is 256 B, so take a multiple of {per_register} elements"
        self.require("align_256", elements % per_register == 0, advice)

    def fits_width(self, name: str, value: Int, ctype: Scalar, advice: Advice = "") -> None:
        """`value` must fit an integer type, as a field or as a variable of the kernel."""
        most = min(ctype.most, (1 << 62) - 1)
        self.fits(f"width_of_{name}", value, most, f"in {ctype.c_name}", advice)

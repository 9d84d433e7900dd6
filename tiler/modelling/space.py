"""A model declares choices and rules to a Space, and never knows which kind it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from cost_models.ops import Bool, Int, minimum
from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES, Soc
from tiler.modelling.structs import Scalar


class Space(ABC):
    @abstractmethod
    def choose(
        self,
        name: str,
        lo: Int,
        hi: Int,
        *,
        tries: Callable[[Int], Int] | None = None,
        count: Int = 1,
        keep: Callable[[Int], Bool] | None = None,
        stage: int = 0,
        rule: str = "",
    ) -> Int:
        """A free integer from `lo` to `hi`, bounds that may depend on the problem only.

        The quick search looks at `tries(k)` for `k` below `count`, moved into the domain, or at
        the whole domain if there is no `tries`. `tries` may use earlier choices. `keep` thins
        those values, and may use the problem only. A choice of a later `stage` stays at its
        first value until the stages before it are settled. `rule` names what the bounds stand for.
        """

    @abstractmethod
    def branch(self, name: str, options: Sequence[int], tries: Sequence[int] | None = None) -> int:
        """A choice that is a plain int, fit for a Python `if`: the model runs once for each.

        The quick search runs `tries` only, unless a pin asks for another option.
        """

    @abstractmethod
    def require(self, rule: str, holds: Bool, advice: str = "") -> None:
        """A named rule. `advice` tells a caller whom it stops what would work."""

    def fits(self, rule: str, need: Int, have: Int, unit: str = "B", advice: str = "") -> None:
        """A capacity, so that a refusal can say how much is needed and how much there is."""
        self.require(rule, need <= have, advice)

    def at_least(self, cycles: Callable[[], Int]) -> None:  # noqa: B027
        """Promises that the cost is no lower, so that a search may skip the rest of the model."""

    def cores(
        self, most: int, useful: Int = None, keep: Callable[[Int], Bool] | None = None
    ) -> Int:
        """The choice `cores`. The quick search goes no higher than `useful`."""
        count = most if useful is None else minimum(most, useful)
        return self.choose(
            "cores", 1, most, tries=_from_one, count=count, keep=keep, rule="core_count"
        )

    def fits_ub(self, need: Int, soc: Soc) -> None:
        self.fits(
            "ub_capacity", need, soc.ub_bytes, "B", "no tiling with these sizes and pins needs less"
        )

    def block_aligned(self, elements: Int, itemsize: int) -> None:
        per_block = BLOCK_BYTES // itemsize
        advice = f"DataCopy moves whole 32 B blocks, so take a multiple of {per_block} elements"
        self.require("align_32", elements % per_block == 0, advice)

    def register_aligned(self, elements: Int, itemsize: int) -> None:
        per_register = REGISTER_BYTES // itemsize
        advice = f"a vector repeat is 256 B, so take a multiple of {per_register} elements"
        self.require("align_256", elements % per_register == 0, advice)

    def fits_width(self, name: str, value: Int, ctype: Scalar, advice: str = "") -> None:
        """`value` must fit an integer type, as a field or as a variable of the kernel."""
        bits = min(8 * ctype.size - ctype.code.islower(), 62)
        self.fits(f"width_of_{name}", value, (1 << bits) - 1, f"in {ctype.c_name}", advice)


def _from_one(k: Int) -> Int:
    return k + 1

"""A model bound to one problem."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from cost_models.launch import Cost
from cost_models.socs import Soc
from tiler.errors import Infeasible, InvalidRequest, ModelError
from tiler.modelling import Plan, Space
from tiler.modelling.mistakes import mistake
from tiler.modelling.sharing import Sharing


class Origin(NamedTuple):
    """The call that made a problem, `make(shape, dtype, **dict(attrs))`."""

    make: Callable[..., Any]
    shape: tuple[Any, ...]
    dtype: Any
    attrs: tuple[tuple[str, Any], ...]
    sharing: Sharing = Sharing()


class Task(NamedTuple):
    """With an `origin`, the model's graph is shared with tasks that differ only in their sizes."""

    model: Callable[[Space, Any, Soc], Plan]
    problem: Any
    soc: Soc
    pins: Mapping[str, Sequence[int]]
    origin: Origin | None = None
    whole_chip: Soc | None = None  # if `soc` is that chip, held to fewer cores or less UB

    def run(self, space: Space) -> Plan:
        try:
            plan = self.model(space, self.problem, self.soc)
            if type(plan) is not Plan or type(plan.cost) is not Cost or not callable(plan.fields):
                raise ModelError("a model returns Plan(block_dim, a Cost, lambda: the fields)")
        except (DeadEnd, Infeasible, InvalidRequest):
            raise
        except Exception as error:
            raise mistake(error, self.model) from error
        return plan


class Candidate(NamedTuple):
    cycles: int
    choices: dict[str, int]


class DeadEnd(Exception):
    """Ends a run of the model that can give no tiling, since `rule` fails for `reason`."""

    def __init__(self, rule: str = "", reason: str = "") -> None:
        super().__init__(rule, reason)
        self.rule = rule
        self.reason = reason

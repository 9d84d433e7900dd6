"""What a solve, a check and an estimate return."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from cost_models.launch import Cost
from cost_models.socs import Soc
from tiler.kernels.replaying import Replay
from tiler.machine.faults import Verdict
from tiler.machine.launch import Launch
from tiler.modelling.structs import Fields, Struct
from tiler.request import Request

Basis: TypeAlias = Literal["measured", "simulated"]
Status: TypeAlias = Literal["optimal", "best_of_grid", "best_within_limit", "given"]


class Estimate(NamedTuple):
    """A predicted time. `pipes_us` is how long each resource is busy; they overlap."""

    time_us: float
    bound_by: str
    floor_us: float
    busy_us: tuple[tuple[str, float], ...]
    risk: int = 0  # the model's level, from `Cost.risking`

    @property
    def pipes_us(self) -> dict[str, float]:
        return dict(self.busy_us)

    @classmethod
    def of(cls, cost: Cost, soc: Soc) -> "Estimate":
        mhz, pipes = soc.mhz, cost.pipes()
        busy = tuple([(name, cycles / mhz) for name, cycles in pipes.items()])
        bound_by = max(pipes, key=pipes.__getitem__)
        return cls(cost.predicted_cycles / mhz, bound_by, cost.floor() / mhz, busy, cost.risk)

    def to_dict(self) -> dict[str, Any]:
        return {
            "time_us": self.time_us,
            "bound_by": self.bound_by,
            "pipes_us": dict(self.busy_us),
            "floor_us": self.floor_us,
        }


class Search(NamedTuple):
    engine: str
    status: Status


class Tuned(NamedTuple):
    """The time that made a tiling the winner of a tuning run, and the build that it is for."""

    time_us: float
    basis: Basis
    label: str


@dataclass(frozen=True, repr=False)
class Tiling:
    """An answer. Answers are cached and shared, so each read of a dict gives a fresh one."""

    parsed: Request
    block_dim: int
    tiling_key: int
    workspace_bytes: int
    schedule_mode: int
    data: bytes
    struct: Struct
    chosen: tuple[tuple[str, int], ...]
    cost: Estimate
    search: Search
    notes: tuple[str, ...] = ()
    check: Verdict | None = None
    tuned: Tuned | None = None
    own_us: float | None = None  # simulated, of the tiling that an operator's own host gives

    @property
    def request(self) -> dict[str, Any]:
        return self.parsed.to_dict()

    @property
    def fields(self) -> Fields:
        return self.struct.unpack(self.data)

    @property
    def choices(self) -> dict[str, int]:
        return dict(self.chosen)

    @property
    def launch(self) -> Launch:
        return Launch(self.block_dim, self.tiling_key, self.workspace_bytes, self.data)

    @property
    def replay(self) -> Replay:
        return self.parsed.replay(self.launch, self.schedule_mode)

    def to_dict(self) -> dict[str, Any]:
        answer = {
            "request": self.request,
            "block_dim": self.block_dim,
            "tiling_key": self.tiling_key,
            "workspace_bytes": self.workspace_bytes,
            "schedule_mode": self.schedule_mode,
            "fields": self.fields,
            "data": self.data.hex(),
            "choices": self.choices,
            "cost": self.cost.to_dict(),
            "search": {"engine": self.search.engine, "status": self.search.status},
            "notes": list(self.notes),
        }
        if self.check is not None:
            answer["check"] = self.check.to_dict()
        if self.tuned is not None:
            answer["tuned"] = self.tuned._asdict()
        if self.own_us is not None:
            answer["own"] = {"time_us": self.own_us, "gain": self.own_us / self.cost.time_us}
        return answer

    def __repr__(self) -> str:
        return f"Tiling({self.request}, choices={self.choices}, time_us={self.cost.time_us:.3f})"

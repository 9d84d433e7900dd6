"""What a check finds, and how a replay ends on a wrong tiling."""

from typing import Any, Literal, NamedTuple

from tiler.errors import TilerError
from tiler.machine.call import Place


class Finding(NamedTuple):
    """A fault or a note of a check, with the core, tile and line of source that met it."""

    kind: str
    detail: str
    core: int | None = None
    tile: int | None = None
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        places = {"core": self.core, "tile": self.tile}
        place = ", ".join(f"{name} {at}" for name, at in places.items() if at is not None)
        source = f"{self.file}:{self.line}: " if self.file else ""
        return f"{source}{self.kind}{f' ({place})' if place else ''}: {self.detail}"

    def to_dict(self) -> dict[str, Any]:
        keys = self._asdict()
        if self.file is None:
            del keys["file"], keys["line"]
        return keys


class Fault(Exception):
    """A broken rule. A `mild` one is only a warning.

    Whoever runs the kernel adds the place, unless it is a line inside a register function.
    """

    def __init__(
        self, kind: str, detail: str, *, mild: bool = False, place: Place | None = None
    ) -> None:
        super().__init__(kind, detail)
        self.kind = kind
        self.detail = detail
        self.mild = mild
        self.place = place


class Unsupported(TilerError):
    """A call that tiler cannot follow. That says nothing of whether the kernel is right."""

    def __init__(self, name: str, place: Place | None = None) -> None:
        super().__init__(name, place)
        self.name = name
        self.place = place

    def __str__(self) -> str:
        return f"{f'{self.place}: ' if self.place else ''}{self.name} is not supported"


def require(holds: object, kind: str, detail: str) -> None:
    if not holds:
        raise Fault(kind, detail)


def require_range(name: str, value: int, lo: int, hi: int) -> None:
    if not lo <= value <= hi:
        raise Fault("api_range", f"{name} is {value}, outside {lo} to {hi}")


class Verdict(NamedTuple):
    level: Literal["full", "bounds", "none"]
    faults: tuple[Finding, ...] = ()
    notes: tuple[Finding, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.faults

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "level": self.level,
            "faults": [fault.to_dict() for fault in self.faults],
            "notes": [note.to_dict() for note in self.notes],
        }

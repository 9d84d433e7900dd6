"""How a replay ends on a wrong tiling."""


class Fault(Exception):
    """The machine adds the core and the tile."""

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(kind, detail)
        self.kind = kind
        self.detail = detail


def require(holds: object, kind: str, detail: str) -> None:
    if not holds:
        raise Fault(kind, detail)


def require_range(name: str, value: int, lo: int, hi: int) -> None:
    if not lo <= value <= hi:
        raise Fault("api_range", f"{name} is {value}, outside {lo} to {hi}")

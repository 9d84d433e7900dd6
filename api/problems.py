"""Errors as RFC 9457 problem documents."""

from http import HTTPStatus
from typing import Any

from tiler.errors import Infeasible, InvalidRequest, TilerError

MEDIA_TYPE = "application/problem+json"
_SERVERS_OWN = ("store", "profile", "kernel_file")  # settings, which no client can mend


class OverLimit(TilerError):
    """A request asks for more than the service allows. `limit` names the setting."""

    def __init__(self, limit: str, detail: str) -> None:
        super().__init__(limit, detail)
        self.limit = limit
        self.detail = detail


class Blamed(TilerError):
    """A request has no tiling, and `keys` are the parts of it to change."""

    def __init__(self, refusal: Infeasible, keys: list[str]) -> None:
        super().__init__(refusal, keys)
        self.refusal = refusal
        self.keys = keys


def plain_problem(status: int, detail: str) -> dict[str, Any]:
    """A problem that means no more than its status."""
    title = HTTPStatus(status).phrase
    return {"type": "about:blank", "title": title, "status": status, "detail": detail}


def invalid_problem(error: InvalidRequest) -> dict[str, Any]:
    return _refusal("invalid-request", "Invalid request", str(error), key=error.key)


def problem_of(error: TilerError) -> dict[str, Any]:
    if isinstance(error, InvalidRequest):
        if error.key.partition(".")[0] in _SERVERS_OWN:
            return plain_problem(503, str(error))
        return invalid_problem(error)
    if isinstance(error, Infeasible):
        return _refusal("infeasible", "No tiling exists", str(error), rules=list(error.rules))
    if isinstance(error, Blamed):
        return problem_of(error.refusal) | {"keys": error.keys}
    if isinstance(error, OverLimit):
        return _refusal("over-limit", "Past a limit", error.detail, limit=error.limit)
    # What remains is a fault in a kernel's description, which no request is to blame for.
    return plain_problem(500, str(error))


def _refusal(kind: str, title: str, detail: str, **members: Any) -> dict[str, Any]:
    problem_type = f"urn:tiler:problem:{kind}"
    return {"type": problem_type, "title": title, "status": 422, "detail": detail, **members}

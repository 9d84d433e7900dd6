"""The errors that tiler raises."""

import reprlib
from collections.abc import Iterable
from difflib import get_close_matches


class TilerError(Exception):
    """Base of every error that a request can cause."""


class InvalidRequest(TilerError):
    """The input is malformed. `key` names the part at fault, such as `attrs.out_shape`."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}"


class Infeasible(TilerError):
    """The request is well formed but has no tiling. `rules` are the ones in conflict."""

    def __init__(self, message: str, rules: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.rules = rules


class ModelError(TilerError):
    """A kernel's description is wrong, whatever the request."""


def shown(value: object) -> str:
    """A caller's value, cut short enough for a message."""
    if isinstance(value, int) and value.bit_length() > 128:
        return f"a number of {value.bit_length()} bits"
    return reprlib.repr(value)


def unknown(key: str, value: object, valid: Iterable[str]) -> InvalidRequest:
    """The error for a name that is not among `valid`, with the nearest that is."""
    names = {name.lower(): name for name in valid}
    if not names:
        return InvalidRequest(key, f"{shown(value)} is unknown; none is accepted here")
    text = value[:100].lower() if isinstance(value, str) else ""
    nearest = get_close_matches(text, names, n=1, cutoff=0.5)
    hint = f" Did you mean {names[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(list(names.values())[:20]) + (", ..." if len(names) > 20 else "")
    return InvalidRequest(key, f"{shown(value)} is unknown.{hint} Accepted: {listed}")

"""A profile: a JSON file of constants that replace an architecture's shipped ones."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, get_args

from cost_models.constants import shipped_constants
from cost_models.fitting import with_constants
from cost_models.socs import SOCS, Soc
from tiler.answer import Basis
from tiler.errors import InvalidRequest, shown, unknown
from tiler.io.jsonl import parse_json
from tiler.io.outputs import Kind
from tiler.request import Request, as_mapping

FORMAT_VERSION = 1
MAX_BYTES = 1 << 16
MAX_FACTOR = 300  # a constant further than this from its shipped value is a mistake
# Each rate for reads, with the rate for writes on the same path.
WRITE_RATES = {"memory_gb_s": "memory_write_gb_s", "l2_gb_s": "l2_write_gb_s"}
_SIMULATED = "the profile was fitted to simulated times, not to a device's"
_FRACTIONS = ("overlap_leak", "overlap_knee", "l2_held_share")
_ARCHITECTURES = sorted({soc.architecture for soc in SOCS.values()})
_REQUIRED_KEYS = ("format_version", "architecture", "basis", "constants")
_KEYS = (*_REQUIRED_KEYS, "report")


class Profile(NamedTuple):
    """`basis` says whether the constants were fitted to measured or to simulated times."""

    architecture: int
    basis: Basis
    constants: Mapping[str, float]

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **self._asdict()}

    def applied_to(self, soc: Soc) -> Soc:
        if soc.architecture != self.architecture:
            raise InvalidRequest(
                "soc",
                f"the profile is for architecture {self.architecture}, "
                f"but {soc.name} has architecture {soc.architecture}",
            )
        notes = (_SIMULATED,) if self.basis == "simulated" else ()
        return replace(with_constants(soc, _completed(self.constants)), notes=notes)


def _is_profile(path: Path) -> bool:
    """Looks at the keys only, so that a profile with bad values may be replaced by a new fit."""
    try:
        keys = as_mapping(parse_json(_contents(path)), "json")
    except InvalidRequest:
        return False
    return "format_version" in keys and keys.keys() <= set(_KEYS)


PROFILE = Kind("profile", _is_profile)


def _completed(constants: Mapping[str, float]) -> dict[str, float]:
    """A rate given without a rate for writes stands for all traffic on its path."""
    implied: dict[str, float] = {}
    if "memory_gb_s" in constants and "memory_write_gb_s" not in constants:
        rate = constants["memory_gb_s"]
        implied |= {"memory_write_gb_s": rate, "l2_held_share": 0, "l1_read_slowdown": 0}
    if "l2_gb_s" in constants:
        implied["l2_write_gb_s"] = constants["l2_gb_s"]
    return implied | dict(constants)


def with_profile(request: Request, path: str | PathLike[str]) -> Request:
    """The request on a chip that has the profile's constants."""
    return request._replace(soc=calibrated(request.soc, path))


def calibrated(soc: Soc, path: str | PathLike[str]) -> Soc:
    return _profiled(soc, _contents(path))


def read_profile(path: str | PathLike[str]) -> Profile:
    return _parse(_contents(path))


def plausible_range(architecture: int, name: str) -> tuple[float, float]:
    shipped = getattr(shipped_constants(architecture), name)
    return shipped / MAX_FACTOR, 1.0 if name in _FRACTIONS else shipped * MAX_FACTOR


# Keyed by the file's bytes, which no edit escapes; an unchanged file gives the very same Soc.
@lru_cache(maxsize=256)
def _profiled(soc: Soc, contents: bytes) -> Soc:
    return _parse(contents).applied_to(soc)


def _contents(path: str | PathLike[str]) -> bytes:
    try:
        with Path(path).open("rb") as file:
            contents = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidRequest("profile", f"cannot read {path}: {error.strerror}") from None
    except (TypeError, ValueError):
        raise InvalidRequest("profile", f"must be a file's path, not {shown(path)}") from None
    if len(contents) > MAX_BYTES:
        raise InvalidRequest("profile", f"{path} is no profile: it is over {MAX_BYTES >> 10} KiB")
    return contents


def _parse(contents: bytes) -> Profile:
    try:
        keys = as_mapping(parse_json(contents), "json")
    except InvalidRequest as error:
        raise InvalidRequest("profile", f"its JSON {error.problem}") from None
    if (version := keys.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InvalidRequest(
            "profile.format_version", f"is {shown(version)}, but this tiler reads {FORMAT_VERSION}"
        )
    for key in _REQUIRED_KEYS:
        if key not in keys:
            raise InvalidRequest(f"profile.{key}", "is required; `tiler calibrate` writes profiles")
    for key in keys:
        if key not in _KEYS:
            raise unknown("profile", key, _KEYS)
    if keys["architecture"] not in _ARCHITECTURES:
        raise InvalidRequest(
            "profile.architecture",
            f"must be one of the numbers {_ARCHITECTURES}, not {shown(keys['architecture'])}",
        )
    if keys["basis"] not in get_args(Basis):
        raise unknown("profile.basis", keys["basis"], get_args(Basis))
    architecture, given = int(keys["architecture"]), keys["constants"]
    constants = {
        name: _constant(architecture, name, value)
        for name, value in as_mapping(given, "profile.constants").items()
    }
    return Profile(architecture, keys["basis"], constants)


def _constant(architecture: int, name: str, value: object) -> float:
    if name not in (shipped := vars(shipped_constants(architecture))):
        raise unknown("profile.constants", name, shipped)
    least, most = plausible_range(architecture, name)
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
        raise InvalidRequest(
            f"profile.constants.{name}",
            f"must be a number from {least:g} to {most:g}, not {shown(value)}",
        )
    return value

"""Each architecture's buffer sizes and timing constants, read from its data file."""

import tomllib
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

DATA = Path(__file__).with_name("data")


class Constants(SimpleNamespace):
    """One attribute for each entry under `[constants]` in an architecture's file."""


@cache
def architecture_file(architecture: int) -> dict[str, Any]:
    return tomllib.loads((DATA / f"arch_{architecture}.toml").read_text(encoding="utf-8"))


@cache
def shipped_constants(architecture: int) -> Constants:
    entries = architecture_file(architecture)["constants"]
    return Constants(**{name: entry["value"] for name, entry in entries.items()})


def unmeasured(architecture: int) -> list[str]:
    """The constants that no timing of this architecture pins down."""
    entries = architecture_file(architecture)["constants"]
    return [
        name
        for name, entry in entries.items()
        if "to" not in entry and not entry["source"].startswith("measured")
    ]

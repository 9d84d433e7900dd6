"""Prints what was found in an operator's source."""

import os

from tiler.machine.faults import Finding


def diagnostic(level: str, finding: Finding) -> str:
    """As a compiler writes one, so that editors can jump to it."""
    place = f"{place_of(finding.file, finding.line)}: " if finding.file else ""
    core = "" if finding.core is None else f"core {finding.core}: "
    word = "error" if level == "fault" else level
    return f"{place}{word}: {core}{finding.detail} [{finding.kind}]\n"


def place_of(file: str, line: int | None) -> str:
    return f"{min(file, os.path.relpath(file), key=len)}:{line}"

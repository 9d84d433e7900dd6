"""Prints what was found in an operator's source."""

import os

from tiler.machine.faults import Finding


def diagnostic(level: str, finding: Finding) -> str:
    """As a compiler writes one, so that editors can jump to it."""
    file = finding.file and min(finding.file, os.path.relpath(finding.file), key=len)
    place = f"{file}:{finding.line}: " if file else ""
    core = "" if finding.core is None else f"core {finding.core}: "
    word = "error" if level == "fault" else level
    return f"{place}{word}: {core}{finding.detail} [{finding.kind}]\n"

"""All that one run of a launch shows."""

from collections.abc import Iterator
from typing import NamedTuple

from cost_models.socs import Soc
from tiler.source.recording.bounds import address_faults, buffer_notes, call_faults
from tiler.source.recording.coverage import unwritten
from tiler.source.recording.footprints import Footprint, Overlap, footprints
from tiler.source.recording.log import Found, Log, found
from tiler.source.recording.programs import stream_of
from tiler.source.recording.races import pipe_races, unpaired_flags
from tiler.source.recording.reloads import early_reloads
from tiler.source.recording.stream import Stream

_LOST_LINE = "SetValue writes whole cache lines back, so one core's values are lost"


class Checked(NamedTuple):
    """`overlaps` between cores are faults only if they change an output."""

    found: list[Found]
    stream: Stream | None
    footprints: list[Footprint]
    overlaps: list[Overlap]

    @property
    def has_fault(self) -> bool:
        return any(level == "fault" for level, _ in self.found)


def check(log: Log, soc: Soc) -> Checked:
    """Of a launch that did not end, only single calls are checked."""
    findings = [*call_faults(log), *address_faults(log, soc), *log.met, *buffer_notes(log, soc)]
    if not log.ended:
        return Checked(findings, None, [], [])
    stream = stream_of(log)
    for program in stream.programs:
        findings += [*pipe_races(program), *unpaired_flags(program)]
    checked = Checked(findings, stream, footprints(log), [])
    for footprint in checked.footprints:
        try:
            findings += _in_tensor(log, footprint, checked)
        except OverflowError:
            detail = f"{footprint.tensor.name} is reached in too many pieces to check their gaps"
            findings.append(found("note", "not_checked", detail, None, None))
    return checked


def _in_tensor(log: Log, footprint: Footprint, checked: Checked) -> Iterator[Found]:
    # A call that broke the API's rules has no operands, so what it would have written is unknown.
    if footprint.tensor.is_output and all(record.step for record in log.records):
        yield from unwritten(log, footprint, checked.footprints)
    yield from early_reloads(log, footprint)
    if len(log.by_core) > 1 and not log.signals:
        if overlap := footprint.overlap():
            checked.overlaps.append(overlap)
        if line := footprint.shared_line():
            yield line.as_found(log, "fault", "cache_line_race", _LOST_LINE)

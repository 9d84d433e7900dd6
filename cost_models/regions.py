"""Cuts a core's memories into the regions by which the simulator orders work."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping

from cost_models.trace import Instruction, Loop, Pipe, Span, Step

# A loop's matrix grows with the square of this. Past it, small regions join their neighbours,
# which can only make work wait longer.
MAX_REGIONS = 24


def regions(steps: list[Step]) -> dict[Span, tuple[str, ...]]:
    """The regions of each span in `steps`. Spans of different pipes share one if they overlap."""
    users: dict[Span, set[Pipe]] = defaultdict(set)
    _collect(steps, users, set())
    found: dict[Span, tuple[str, ...]] = {}
    for memory in {span.memory for span in users}:
        found |= _cut({span: pipes for span, pipes in users.items() if span.memory == memory})
    return found


def _collect(steps: list[Step], users: dict[Span, set[Pipe]], seen: set[int]) -> None:
    for step in steps:
        if isinstance(step, Instruction):
            for span in step.reads + step.writes:
                users[span].add(step.pipe)
        elif isinstance(step, Loop) and id(step.body) not in seen:
            seen.add(id(step.body))
            _collect(step.body, users, seen)


def _cut(users: Mapping[Span, set[Pipe]]) -> dict[Span, tuple[str, ...]]:
    # Only MAX_REGIONS cuts are kept. Prefer the starts of spans that a copy uses, and then of large
    # ones, or a buffer's many rows would crowd out a small buffer that is copied.
    rank: dict[int, tuple[bool, int]] = {}
    for span, used_by in users.items():
        own = used_by != {"vector"}, span.stop - span.start
        rank[span.start] = max(rank.get(span.start, own), own)
    # Two spans overlap only if one holds the other's start, so the starts are all the cuts needed.
    cuts = sorted(sorted(rank, key=rank.__getitem__, reverse=True)[:MAX_REGIONS])
    touched = {
        span: range(bisect_right(cuts, span.start), bisect_left(cuts, span.stop) + 1)
        for span in users
    }
    pipes: dict[int, set[Pipe]] = defaultdict(set)
    for span, indices in touched.items():
        for index in indices:
            pipes[index] |= users[span]
    # A pipe does its own work in order, so a region that no other pipe uses orders nothing.
    return {
        span: tuple([f"{span.memory} {index}" for index in indices if len(pipes[index]) > 1])
        for span, indices in touched.items()
    }

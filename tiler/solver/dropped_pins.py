"""Tells a caller which of the values in a pin's list the search had to leave out."""

from tiler.errors import shown
from tiler.request import Request
from tiler.search.grid import grid_candidates
from tiler.solver.building import task_of

_WITNESSES = 1024  # legal tilings to take from one search; a value in any of them is legal


def dropped_pins(request: Request, chosen: dict[str, int]) -> tuple[str, ...]:
    """A note for each pin that lists a value with no legal tiling. `chosen` is a legal one."""
    notes = []
    for name, values in request.pin:
        doubted = set(values) - {chosen[name]}
        while doubted:
            task = task_of(request)
            task = task._replace(pins={**task.pins, name: tuple(sorted(doubted))})
            if not (legal := grid_candidates(task, _WITNESSES)):
                notes.append(
                    f"pin.{name}: dropped {shown(sorted(doubted))}, with which the search finds "
                    "no legal tiling; pin one alone to see the rule that it breaks"
                )
                break
            doubted -= {candidate.choices[name] for candidate in legal}
    return tuple(notes)

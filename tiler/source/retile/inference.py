"""Works out what each field of a struct means, from the host's answers on many pretended chips."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cost_models.ops import ceil_div, round_up
from cost_models.socs import BLOCK_BYTES
from tiler.source.retile import formulas

Column: TypeAlias = NDArray[np.int64]

# Hosts have special cases, and faults, that a right formula does not follow.
_AGREEMENT = 0.9
_UNITS = [1 << power for power in range(14)]


class Answers(NamedTuple):
    """A row for each answer of the host. `tile` is what the kernel makes of the fields."""

    total: Column
    cores: Column
    tile: Column
    fields: Mapping[str, Column]
    itemsize: int
    row: int = 1  # the elements in an item

    @property
    def block(self) -> int:
        return items_in(BLOCK_BYTES, self.itemsize)


class Reading(NamedTuple):
    """A way to read the struct. The kernel pads the tensor to a multiple of `unit` elements.

    `grain` is what the host rounds a core's share to, or 0 for a split into big and small cores.
    """

    unit: int
    grain: int
    meanings: dict[str, str]


def best_reading(answers: Answers) -> Reading:
    """The reading that explains the most fields. A field that it leaves out fits no formula."""
    varying = {name for name, column in answers.fields.items() if np.ptp(column)}

    def merit(reading: Reading) -> tuple[int, int]:
        explained = [formula for name, formula in reading.meanings.items() if name in varying]
        return len(explained), -sum(map(len, explained))

    readings = (
        Reading(unit, grain, _meanings(answers, split | {"unit": unit}))
        for unit, grain, split in _splits(answers)
    )
    return max(readings, key=merit)


def _splits(answers: Answers) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Each split that the host might have made, with its unit and grain."""
    total, cores, block = answers.total, answers.cores, answers.block
    shares = [round_up(ceil_div(total, cores), unit) for unit in _UNITS]
    for column in answers.fields.values():
        shares += [column, column // answers.itemsize, column * block]
    tried = set()
    for big in shares:
        covers = ((cores - 1) * big < total) & (total <= cores * big)
        if covers.mean() >= _AGREEMENT and big.tobytes() not in tried:
            tried.add(big.tobytes())
            grain = power_of_two_in(big[covers])
            for unit in dict.fromkeys(min(unit, grain) for unit in (1, block, grain)):
                padded = round_up(total, unit)
                small = np.maximum(padded - (cores - 1) * big, 1)
                split = {"padded": padded, "big": big, "small": small, "big_cores": cores - 1}
                yield unit, grain, split
    for unit in _UNITS:
        given = {"total": total, "most_cores": cores, "unit": unit}
        yield unit, 0, formulas.assign(formulas.BIG_AND_SMALL_CORES, given)


def _meanings(answers: Answers, split: Mapping[str, Any]) -> dict[str, str]:
    tile, itemsize = answers.tile, answers.itemsize
    known = {"total": answers.total, "cores": answers.cores, "tile": tile, **split}
    known |= {"itemsize": itemsize, "block": answers.block}
    tried = [*formulas.meanings(answers.row), *_multiples_of_the_tile(answers)]
    values = np.array([formulas.evaluate(formula, known) for formula in tried])
    # With no big core, hosts differ in what they write about one.
    has_big = split["big_cores"] > 0
    found = {}
    for name, column in answers.fields.items():
        agreement = (values == column)[:, has_big].mean(axis=1) if has_big.any() else np.zeros(1)
        best = int(agreement.argmax())
        # A constant may equal a formula by chance, as a fixed tile's double equals another size.
        by_chance = not np.ptp(column) and tried[best] not in ("cores", "cores - 1")
        if agreement[best] >= _AGREEMENT and not by_chance:
            found[name] = tried[best]
    return found


def _multiples_of_the_tile(answers: Answers) -> list[str]:
    """The sizes of buffers, which some hosts pass to the kernel."""
    factors = {int(column[0] // answers.tile[0]) for column in answers.fields.values()}
    return [f"tile * {factor}" for factor in sorted(factors) if 2 < factor <= 256]


def items_in(grain: int, itemsize: int) -> int:
    """The fewest items that fill a whole number of grains, of so many bytes each."""
    return grain // math.gcd(grain, itemsize)


def power_of_two_in(column: Column) -> int:
    """The largest power of two that divides every value."""
    divisor = int(np.gcd.reduce(column))
    return max(divisor & -divisor, 1)

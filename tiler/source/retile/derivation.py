"""Derives a model of an operator's tiling by experiments on its host."""

import math
import random
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np

from cost_models.ops import round_down
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, host_view
from tiler.errors import Infeasible
from tiler.modelling.structs import Struct, f32
from tiler.source.case import Case
from tiler.source.host import Refused, Tiled
from tiler.source.recording import Run, TooLong
from tiler.source.retile import formulas
from tiler.source.retile.inference import Answers, Column, best_reading, items_in, power_of_two_in
from tiler.source.retile.plans import KEY, Derived, Sizes
from tiler.source.retile.proof import FEW_CORES, Underivable, proven
from tiler.source.retile.trials import Trials, instructions, is_scalar

_ANSWERS = 96
_MOST_SWITCH_VALUES = 4
_LARGE = 21, 25  # powers of two between which every core has several tiles
_SHORT_SIZE = 1 << 14
# A ragged size, and a round one for a kernel that goes wrong on those.
_SIZES_ON_FEW_CORES, _SIZES_IF_SLOW = (300_007, 3 << 17), (60_013, 3 << 14)


class _Answer(NamedTuple):
    total: int
    cores: int
    ub_bytes: int
    workspace_bytes: int
    fields: dict[str, int]


def derive(trials: Trials) -> Derived:
    """Raises Underivable, with the reason. The model has given the host's outputs on the kernel."""
    reasons = []
    for row in dict.fromkeys((trials.family.row, 1)):
        try:
            return _Experiments(trials, row).derive()
        except Underivable as reason:
            reasons.append(reason)
        except TooLong:
            raise Underivable("the kernel takes too long to run") from None
        except Refused as refusal:
            raise Underivable(f"the host does not take the sizes tried ({refusal})") from None
    raise reasons[0]


class _Experiments:
    """As if the host split items of `row` elements. Totals, shares and tiles count those."""

    def __init__(self, trials: Trials, row: int) -> None:
        self.trials, self.family, self.operator = trials, trials.family, trials.operator
        self.chip, self.random, self.row = host_view(self.operator.soc), random.Random(0), row
        large = self.family.at(3 << _LARGE[0])
        self.struct: Struct = self.operator.struct(large, self.operator.tile(large).launch)
        self.itemsize = row * large.dtype.itemsize
        self.block = items_in(BLOCK_BYTES, self.itemsize)
        sizes = [t.dtype.itemsize for t in large.tensors() if t.elements >= large.leading.elements]
        self.line, self.widest = items_in(LINE_BYTES, row * min(sizes)), row * max(sizes)
        self.on_real_chip = self._answer(large)
        self.is_slow = False

    def derive(self) -> Derived:
        short = self.family.at(_SHORT_SIZE)
        own = self.operator.tile(short)
        self.is_slow = is_scalar(self.trials.run(short, own), short.leading.elements)
        leaves_cores = 2 * own.launch.block_dim <= min(short.shape[0], self.chip.vector_cores)
        if self.is_slow and not self.family.flat and not leaves_cores:
            raise Underivable("the kernel works an element at a time, not in tiles")
        ub_bytes, tiled, run = self._clean_run()
        copied, seen = self._longest_copy(run), self._fields(tiled)
        answers = list(self._large_answers(copied, ub_bytes))
        if len(answers) < _ANSWERS // 2:
            raise Underivable("the host refuses most pretended chips, or fills several structs")
        # A library call takes what UB is left, and only the host knows how much it needs.
        may_grow = not self.is_slow and not any(each.spare_bytes for each in instructions(run))
        reasons = []
        moved, switches = self._moving_fields()
        # A switch for small tensors may suit our split or not, so it is tried both ways.
        replaced = dict.fromkeys((frozenset(moved | switches), frozenset(moved)))
        for (field, tile), names in product(self._tile_fields(seen, copied, answers), replaced):
            try:
                model = self._model(answers, field, seen, tile, names)
                return proven(self.trials, model, may_grow)
            except Infeasible as reason:
                reasons.append(reason)
        raise Underivable(str(reasons[0]))

    def _fields(self, tiled: Tiled) -> dict[str, int]:
        if len(tiled.launch.data) != self.struct.size:
            raise Refused("it fills another struct there")
        values = self.struct.flatten(self.struct.unpack(tiled.launch.data))
        pairs = zip(self.struct.leaves, values, strict=True)
        whole = {leaf.path: value for leaf, value in pairs if leaf.type != f32}
        return whole | {KEY: tiled.launch.tiling_key}

    def _answer(self, case: Case, cores: int | None = None, ub_bytes: int | None = None) -> _Answer:
        tiled = self.operator.tile(case, cores, ub_bytes)
        total, shown = case.leading.elements // self.row, ub_bytes or self.chip.ub_bytes
        launch = tiled.launch
        return _Answer(total, launch.block_dim, shown, launch.workspace_bytes, self._fields(tiled))

    def _pretended_chip(self) -> tuple[int, int]:
        cores, ub_bytes = self.chip.vector_cores, self.chip.ub_bytes
        return self.random.randint(2, cores), self.random.randint(ub_bytes // 4, ub_bytes)

    def _clean_run(self) -> tuple[int, Tiled, Run]:
        """A launch of the host's own with several tiles on each core, and no fault, and its UB."""
        for size in _SIZES_IF_SLOW if self.is_slow else _SIZES_ON_FEW_CORES:
            for ub_bytes in (self.chip.ub_bytes // 2, self.chip.ub_bytes // 5):
                with suppress(Refused):
                    case = self.family.at(size)
                    tiled = self.operator.tile(case, FEW_CORES, ub_bytes)
                    if (run := self.trials.run(case, tiled)).verdict.ok:
                        return ub_bytes, tiled, run
        raise Underivable("the host's own tilings have faults at the sizes tried")

    def _longest_copy(self, run: Run) -> int:
        copies = [each.in_global for each in instructions(run) if each.in_global]
        return max([(copy.stop - copy.start) // self.widest for copy in copies] + [1])

    def _large_answers(self, tile: int, its_ub_bytes: int) -> Iterator[_Answer]:
        for index in range(_ANSWERS):
            size = int(2 ** self.random.uniform(*_LARGE)) // self.row
            cores, ub_bytes = self._pretended_chip()
            # Shares that are whole tiles tell a remainder from a last tile. With one element more,
            # they tell a big core's count of tiles from a small one's.
            if index % 4 == 0:
                cores, ub_bytes = max(cores, FEW_CORES), its_ub_bytes
                size = round_down(size, cores * tile) + (-self.line, self.line, 1)[index % 3]
            with suppress(Refused):
                yield self._answer(self.family.at(size * self.row), cores, ub_bytes)

    def _tile_fields(
        self, seen: dict[str, int], copied: int, answers: list[_Answer]
    ) -> list[tuple[str | None, int]]:
        """The fields that may set the tile, with the tile that was `seen`, the likeliest first.

        It is mostly the longest copy. A kernel that copies a row at a time may hold several.
        """
        forms = {self._in_units(form, copied) for form in formulas.UNITS} - {0}
        by_ub = sorted(answers, key=lambda answer: answer.ub_bytes)
        columns = {name: [a.fields[name] for a in by_ub] for name in seen if name != KEY}
        varying = {name for name, column in columns.items() if len(set(column)) > 1}
        alike = [name for name in columns if seen[name] in forms]
        alike.sort(key=lambda name: (name not in varying, seen[name] != copied))
        of_rows = [
            name
            for name, column in columns.items()
            if self.row > 1 and name in varying and column == sorted(column)
            if 0 < seen[name] * self.itemsize <= self.chip.ub_bytes
        ]
        found = [(n, seen[n]) for n in of_rows[:2]] + [(name, copied) for name in alike[:2]]
        return [*dict.fromkeys(found), (None, copied)]

    def _in_units(self, form: str, tile: int) -> int:
        known = {"tile": tile, "itemsize": self.itemsize, "block": self.block}
        return int(formulas.evaluate(form.format("tile"), known))

    def _model(
        self,
        answers: list[_Answer],
        field: str | None,
        seen: dict[str, int],
        tile: int,
        replaced: frozenset[str],
    ) -> Derived:
        """As if `field` set the tile; with none, the kernel has its own.

        The fields in `replaced` do not keep the host's values, even if they fit no formula.
        """

        def column(values: Iterator[int]) -> Column:
            return np.array([min(value, 1 << 62) for value in values], np.int64)

        columns = {name: column(answer.fields[name] for answer in answers) for name in seen}
        tiles = np.full(len(answers), tile)
        if field is not None:
            tiles = np.maximum(columns[field] * tile // seen[field], 1)
        totals, cores = column(a.total for a in answers), column(a.cores for a in answers)
        table = Answers(totals, cores, tiles, columns, self.itemsize, self.row)
        unit, grain, meanings = best_reading(table)
        meanings.pop(KEY, None)
        if field is not None:
            form = next(f for f in formulas.UNITS if self._in_units(f, tile) == seen[field])
            meanings[field] = form.replace("({})", "{}").format("tile")
        sized = {n: f for n, f in meanings.items() if not formulas.uses(f, formulas.OF_THE_PLAN)}
        written = {name: formula for name, formula in meanings.items() if name not in sized}
        for name in sorted(replaced - meanings.keys()):
            written[name] = str(self._settled_value(name, answers, tiles))
        line = math.lcm(self.line, unit, grain or 1)
        tile_grain, largest = tile, tile
        if field is not None:
            own_grain = power_of_two_in(tiles) if np.ptp(tiles) else 1
            largest = self.on_real_chip.fields[field] * tile // seen[field]
            tile_grain = math.lcm(self.line, unit, own_grain)
            if tile_grain > largest:
                raise Underivable(f"{field} is smaller than a {LINE_BYTES} B line")
        largest = round_down(largest, tile_grain)
        sizes = Sizes(self.itemsize, self.block, line, unit, grain, tile_grain, largest, 0, 1)
        return Derived(self.struct, sizes, written, sized, self.row, _workspace(answers))

    def _moving_fields(self) -> tuple[set[str], set[str]]:
        """Those that change with the chip, and those that switch among a few values by size."""
        moved, values = set(), defaultdict(set)
        for power in range(6, _LARGE[1]):
            with suppress(Refused):
                case = self.family.at(self.random.randint(1 << power, 2 << power))
                own = self._answer(case).fields
                for name, value in own.items():
                    values[name].add(value)
                for chip in (self._pretended_chip(), self._pretended_chip(), (1, None)):
                    other = self._answer(case, *chip).fields
                    moved |= {name for name in own if own[name] != other[name]}
        return moved, {name for name in values if 1 < len(values[name]) <= _MOST_SWITCH_VALUES}

    def _settled_value(self, name: str, answers: list[_Answer], tiles: Column) -> int:
        """Of a field with no formula: a switch as it is for large tensors, or a scratch size."""
        values = [answer.fields[name] for answer in answers]
        commonest = max(values, key=values.count)
        if values.count(commonest) >= 0.7 * len(values):
            return commonest
        by_tile = [value for _, value in sorted(zip(tiles.tolist(), values, strict=True))]
        if by_tile == sorted(by_tile) and np.ptp(tiles):
            return self.on_real_chip.fields[name]
        raise Underivable(f"{name} changes with the chip, but fits no formula that tiler knows")


def _workspace(answers: list[_Answer]) -> tuple[int, int] | None:
    """Its fixed bytes and those of each core, as where cores meet there to add up their parts."""
    few, many = (pick(answers, key=lambda answer: answer.cores) for pick in (min, max))
    per_core = (many.workspace_bytes - few.workspace_bytes) // max(many.cores - few.cores, 1)
    fixed = few.workspace_bytes - per_core * few.cores
    is_linear = all(a.workspace_bytes == fixed + per_core * a.cores for a in answers)
    return (fixed, per_core) if is_linear and per_core > 0 else None

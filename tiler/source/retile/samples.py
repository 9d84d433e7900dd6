"""Picks the sizes of a class at which a plan is run, so that a few stand for all."""

import math
import random
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

from cost_models.ops import round_down, round_up
from cost_models.socs import BLOCK_BYTES, LINE_BYTES
from tiler.errors import Infeasible
from tiler.source.case import Case
from tiler.source.host import Refused
from tiler.source.retile.confining import PERIOD
from tiler.source.retile.family import reshaped
from tiler.source.retile.plans import Plan, Split
from tiler.source.retile.search import Searcher

_SIZES_SCANNED, _MOST_NOVEL = 48, 5


class Samples:
    """For one family. `proven` are the forms of tiling that have run with no fault."""

    def __init__(self, searcher: Searcher) -> None:
        self.searcher, self.family = searcher, searcher.family
        self.proven: set[Hashable] = set()
        self._random = random.Random(0)
        self._line = LINE_BYTES // self.family.base.dtype.itemsize

    def usual(self, least: int, most: int) -> list[int]:
        """The class's middle, which is ragged, then its ends and the original's best size.

        Last comes one like the latest at which the original had a fault.
        """
        row, last = self.family.row, round_down(most, self.family.row)
        middle = min(max(round_down(math.isqrt(least * most) | 1, row), least), last)
        # A host that ignores alignment is at its best where every core's share is whole lines.
        lucky = round_down(most, math.lcm(row, self._line * self._own_cores(middle)))
        sizes = middle, least, last, lucky, self.like_a_faulty_one(middle)
        return [size for size in dict.fromkeys(sizes) if least <= size <= most]

    def like_a_faulty_one(self, size: int) -> int:
        """A size nearby that ends as the latest faulty one did, since most faults are in a tail."""
        latest = next(reversed(self.searcher.faulty), size)
        return size + (latest - size) % (PERIOD * self.family.row)

    def spread(self, least: int, most: int, count: int) -> Iterator[Case]:
        """At a random size from each of `count` equal parts of the class, or at all it has."""
        sizes = range(least, most + 1, self.family.row)
        starts = [len(sizes) * part // count for part in range(count + 1)]
        return self.accepted(self._random.choice(sizes[a:b]) for a, b in pairwise(starts) if a < b)

    def accepted(self, sizes: Iterable[int]) -> Iterator[Case]:
        """The cases that the host takes."""
        for case in dict.fromkeys(map(self._at, sizes)):
            if case and self.searcher.launch(case, self.searcher.own):
                yield case

    def novel(self, least: int, most: int, plan: Plan) -> dict[Hashable, Case]:
        """Cases at which the tiling takes a form that has not been run, such as an empty tail.

        Tiling is so much quicker than running that many sizes can be looked at for these.
        """
        novel: dict[Hashable, Case] = {}
        for case in self.accepted(self._awkward_sizes(least, most, plan)):
            if self.family.flat and case.leading.elements % 6 == 0:
                case = reshaped(case, (2, 3, case.leading.elements // 6))
            try:
                form = self._form(case, plan)
            except (Refused, Infeasible):
                return {None: case}
            if form not in self.proven and len(novel) < _MOST_NOVEL:
                novel.setdefault(form, case)
        for case in self.accepted(self._partly_aligned_sizes(least, most)):
            are_alone = (self.searcher.block_dim(case, p) == 1 for p in (plan, self.searcher.own))
            form = plan.split, math.gcd(case.leading.elements, BLOCK_BYTES), *are_alone
            if form not in self.proven:
                novel.setdefault(form, case)
        return novel

    def _at(self, size: int) -> Case | None:
        with suppress(Refused):
            return self.family.at(size)
        return None

    def _own_cores(self, size: int) -> int:
        case = self._at(size)
        return max(self.searcher.block_dim(case, self.searcher.own), 1) if case else 1

    def _partly_aligned_sizes(self, least: int, most: int) -> Iterator[int]:
        """Tensors of several dtypes, and their casts, each end on a whole block at other sizes."""
        row = self.family.row
        whole = round_up(least // row, BLOCK_BYTES)
        sizes = ((whole + (1 << power)) * row for power in range(1, BLOCK_BYTES.bit_length()))
        return (size for size in sizes if size <= most)

    def _awkward_sizes(self, least: int, most: int, plan: Plan) -> Iterator[int]:
        """Ragged sizes, and those next to a multiple of a line, a tile or a core's share."""
        grains = {1, self._line}
        for probe in (plan, self.searcher.own):
            with suppress(Refused, Infeasible):
                cores, numbers = self._numbers(self.family.at(most), probe)
                grains |= {n * k for n in numbers for k in (1, cores) if 1 < n * k < most}
        for _ in range(_SIZES_SCANNED):
            size = self._random.randint(least, most)
            size = round_down(size, self._random.choice(sorted(grains)))
            size += self._random.choice((-1, 0, 0, 1, 32)) * self.family.row
            if least <= size <= most:
                yield size

    def _numbers(self, case: Case, plan: Plan) -> tuple[int, list[int]]:
        """The cores, and the whole numbers in the struct."""
        launch = self.searcher.tiled(case, plan).launch
        struct = self.searcher.operator.struct(case, launch)
        values = struct.flatten(struct.unpack(launch.data))
        return launch.block_dim, [value for value in values if isinstance(value, int)]

    def _form(self, case: Case, plan: Plan) -> Hashable:
        """Which fields are 0, 1 or equal, and whether the end of the tensor is ragged."""
        size, (cores, numbers) = case.leading.elements, self._numbers(case, plan)
        keys = [self.searcher.tiled(case, p).launch.tiling_key for p in (plan, self.searcher.own)]
        equal = [min(number, 2) if number < 2 else -numbers.index(number) - 1 for number in numbers]
        edges = [size * case.dtype.itemsize % BLOCK_BYTES == 0, cores == 1]
        if plan.split != Split.HOST and self.searcher.derived:
            known = self.searcher.derived.values(size, plan)
            edges += [known["small"] % known["tile"] == 0, known["small"] <= known["block"]]
        return plan.split, *keys, *equal, *edges

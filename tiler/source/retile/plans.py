"""A plan is a way to tile an operator that suits a range of sizes."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from tiler.errors import Infeasible
from tiler.machine.launch import Launch
from tiler.modelling.structs import Struct
from tiler.source.retile import formulas

KEY = "the tiling key"  # goes among the fields, under a name that none of them can have


class Split(IntEnum):
    HOST = 0  # the operator's own TilingFunc, on a pretended chip
    EVEN = 1  # the host's kind of split, with the cores as planned and tiles of one size
    ALIGNED = 2  # as EVEN, but each core starts on a 512 B line and the last takes the rest


class Plan(NamedTuple):
    """`cores` and `ub_bytes` are the most to use."""

    split: Split
    cores: int
    ub_bytes: int

    def __str__(self) -> str:
        cores = f"{self.cores} core{'s' * (self.cores > 1)}"
        return f"{self.split.name.lower()} split, {cores}, {self.ub_bytes:,} B of UB"


class Sizes(NamedTuple):
    """The constants of a derived model, in items unless they say otherwise."""

    itemsize: int
    block: int  # 32 B
    line: int  # a 512 B line of every tensor, and a multiple of `unit` and `own_grain`
    unit: int  # the kernel pads the tensor to a multiple of this
    own_grain: int  # the host's shares are multiples of this; 0 for big and small cores
    tile_grain: int
    largest_tile: int
    fixed_bytes: int  # of UB, whatever the tile
    grain_bytes: int  # of UB, for each `tile_grain` in the tile


MOST_TILE = {
    "most_tile": "minimum(maximum((ub_bytes - fixed_bytes) // grain_bytes, 1) * tile_grain, "
    "largest_tile)"
}


@dataclass(frozen=True)
class Derived:
    """What the fields of `struct` mean, as formulas by each field's path.

    `written` are those that depend on the plan. The host's own values stay in all others,
    including the `sized` ones, whose meaning is known too. The split is of items, which have `row`
    elements each. `splits` are those with which the kernel ran right. `workspace` is the
    bytes that the host asks for whatever the cores and for each of them, if that depends on them.
    """

    struct: Struct
    sizes: Sizes
    written: Mapping[str, str]
    sized: Mapping[str, str]
    row: int = 1
    workspace: tuple[int, int] | None = None
    splits: tuple[Split, ...] = (Split.EVEN, Split.ALIGNED)

    def values(self, total: int, plan: Plan) -> dict[str, int]:
        """All that a formula can name, for a tensor of `total` elements."""
        grain = self.sizes.line if plan.split == Split.ALIGNED else self.sizes.own_grain
        given = {"total": total // self.row, "most_cores": plan.cores, "ub_bytes": plan.ub_bytes}
        split = formulas.TAIL_CORE if grain else formulas.BIG_AND_SMALL_CORES
        steps = MOST_TILE | split | formulas.EVEN_TILES
        return formulas.assign(steps, self.sizes._asdict() | given | {"grain": grain})

    def rewritten(self, own: Launch, total: int, plan: Plan) -> Launch:
        """The host's answer `own`, with the split that `plan` gives to `total` elements."""
        if len(own.data) != self.struct.size:
            raise Infeasible("the host fills another struct at this size")
        known, data = self.values(total, plan), bytearray(own.data)
        for path, offset, scalar in self.struct.leaves:
            if path in self.written:
                value = formulas.evaluate(self.written[path], known)
                try:
                    struct.pack_into("<" + scalar.code, data, offset, value)
                except struct.error:
                    raise Infeasible(f"{path} cannot hold {value}") from None
        key = int(self.written.get(KEY, own.tiling_key))
        workspace_bytes = max(own.workspace_bytes, self.workspace_bytes(known["cores"]))
        return Launch(known["cores"], key, workspace_bytes, bytes(data))

    def workspace_bytes(self, cores: int) -> int:
        """The least that so many cores need."""
        fixed, per_core = self.workspace or (0, 0)
        return fixed + per_core * cores

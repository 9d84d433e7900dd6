"""One vector core's instructions, with its products on the cube core that it shares."""

from typing import NamedTuple

from cost_models import cube, rates
from cost_models.ops import ceil_div, round_up
from cost_models.socs import Soc
from cost_models.trace import Instruction, Loop, Step, Wait
from tiler.kernels.stft.cost import (
    LINE,
    PRODUCTS,
    combine_rates,
    index_table_cycles,
    split_rates,
)
from tiler.kernels.stft.problem import Stft
from tiler.kernels.stft.shares import Rounds
from tiler.modelling.structs import Fields

PRODUCT_BUFFERS = ("aReal", "aImag", "bReal", "bImag")


class Partner(NamedTuple):
    """The other vector core of the cube core: its batch items and the cycles of its products."""

    items: int
    cycles: int


def _times(count: int, body: list[Step]) -> list[Step]:
    return [Loop(count, body)] if count > 1 else body * count


def split_steps(soc: Soc, p: Stft, f: Fields, n: int, uncached: float) -> list[Step]:
    former, chunks = f["nFactorUbFormer"], f["nFactorUbLoop"]
    load, gather, store = split_rates(soc, p, chunks == 1 or former % LINE == 0)

    def chunk(size: int) -> list[Step]:
        fresh, planes = round(8 * size * uncached), ("real", "imag")
        loaded = load(size), rates.load_latency(soc), (), ("x",), size, fresh, 8 * size - fresh
        stored = store(size), rates.store_latency(soc)
        return [
            Instruction("mte2", "DataCopyPad", *loaded),
            *(
                Instruction("vector", "GatherMask", gather(size), 0, ("x",), (plane,), size)
                for plane in planes
            ),
            *(
                Instruction("mte3", "DataCopyPad", *stored, (plane,), (), size, 0, 0, 4 * size)
                for plane in planes
            ),
        ]

    return _times(n, _times(chunks - 1, chunk(former)) + chunk(f["nFactorUbTail"]))


def combine_steps(soc: Soc, f: Fields, m: int, n: int, rounds: Rounds) -> list[Step]:
    c, width = combine_rates(soc), rounds.width

    def one_round(rows: int) -> list[Step]:
        count, gathered = rows * width, 2 * rows * round_up(width, 8)
        load = c.load(count) + c.load_rows(rows - 1), rates.load_latency(soc)
        store = c.store(count) + c.store_rows(rows - 1), rates.store_latency(soc)
        calls = [
            ("Sub", c.add, rounds.room, ("aReal", "bImag"), "aReal"),
            ("Add", c.add, rounds.room, ("aImag", "bReal"), "aImag"),
            ("Gather", c.gather, gathered, ("aReal", "aImag"), "y"),
            *[("Muls", c.add, gathered, ("y",), "y")] * bool(f["normalized"]),
        ]
        # One flag guards all five buffers of a round, so the store holds them all.
        held = ("y", *PRODUCT_BUFFERS)
        return [
            *(
                Instruction("mte2", "DataCopyPad", *load, (), (name,), count, 0, 4 * count)
                for name in PRODUCT_BUFFERS
            ),
            *(
                Instruction("vector", op, rate(size), 0, reads, (to,), size)
                for op, rate, size, reads, to in calls
            ),
            Instruction("mte3", "DataCopyPad", *store, held, (), count, 0, 0, 8 * count),
        ]

    full, rest = divmod(m, rounds.rows)
    return _times(full * ceil_div(n, width), one_round(rounds.rows)) + (
        one_round(rest) if rest else []
    )


def core_steps(
    soc: Soc,
    mask: int,
    items: int,
    partner: Partner,
    split: list[Step],
    product: list[Step],
    combine: list[Step],
) -> list[Step]:
    """The cube core serves the two in turn, the partner first."""
    turn: list[Step] = [
        Wait("cube", "fixpipe"),
        Instruction("cube", "partner's product", partner.cycles),
    ]
    message: list[Step] = [
        Wait("scalar", "fixpipe"),
        Instruction("scalar", "message", cube.message(soc)),
    ]
    own: list[Step] = [Wait("mte2", "cube"), *product, *message, Wait("mte2", "scalar")]
    table = Instruction("vector", "index table", index_table_cycles(soc, mask), elements=mask // 4)
    split = [*split, Wait("mte2", "mte3")]
    combine = [*combine, Wait("mte2", "mte3")]

    def multiply(*, shared: bool) -> list[Step]:
        return [Loop(PRODUCTS - 1, own + turn * shared), *own]

    both = min(items, partner.items)
    first: list[Step] = [
        *split,
        table,
        Wait("mte2", "vector"),
        Wait("cube", "vector"),
        Wait("cube", "mte3"),
    ]
    # The partner is a product ahead, so it starts its next item while this core combines.
    return [
        *(first + turn * (both > 0) + multiply(shared=both > 0)),
        *_times(both - 1, turn + combine + split + multiply(shared=True)),
        *_times(items - max(both, 1), combine + split + multiply(shared=False)),
        *combine,
    ]

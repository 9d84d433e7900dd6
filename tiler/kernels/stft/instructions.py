"""One vector core's instructions, with its products on the cube core that it shares."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from cost_models.ops import ceil_div, round_up
from cost_models.socs import LINE_BYTES, REGISTER_BYTES
from cost_models.trace import Wait
from tiler.kernels.stft.problem import PRODUCTS, Stft
from tiler.kernels.stft.shares import Rounds
from tiler.machine.api import ENTRIES
from tiler.machine.call import Local
from tiler.machine.instruction import Instruction
from tiler.machine.stream import Loop, Step, outlined, repeated
from tiler.machine.work import Message, Scalar, Transfer, Turn, Vector
from tiler.modelling.structs import Fields

PRODUCT_BUFFERS = ("aReal", "aImag", "bReal", "bImag")
_LINE = LINE_BYTES // 4  # floats


class Partner(NamedTuple):
    """The other vector core of the cube core: its batch items, and the steps of its product."""

    items: int
    product: Callable[[], list[Step]]


def split_steps(ub: Mapping[str, Local], p: Stft, f: Fields, n: int, uncached: float) -> list[Step]:
    former, chunks = f["nFactorUbFormer"], f["nFactorUbLoop"]
    whole_lines = chunks == 1 or former % _LINE == 0
    starts = p.hop * (p.frames > 1), p.length * (p.batch > 1)
    loads_aligned = whole_lines and all(8 * start % LINE_BYTES == 0 for start in starts)
    x, planes = (ub["x"],), [(ub["real"],), (ub["imag"],)]

    def chunk(size: int) -> list[Step]:
        load = Transfer(size, 8, aligned=loads_aligned, cached=1 - uncached)
        store = Transfer(size, 4, aligned=whole_lines and p.pitch % _LINE == 0)
        return [
            outlined("DataCopyPad", "mte2", load, writes=x),
            *(outlined("GatherMask", "vector", Vector(size, 8), x, plane) for plane in planes),
            *(outlined("DataCopyPad", "mte3", store, plane) for plane in planes),
        ]

    return repeated(n, repeated(chunks - 1, chunk(former)) + chunk(f["nFactorUbTail"]))


def combine_steps(ub: Mapping[str, Local], f: Fields, m: int, n: int, rounds: Rounds) -> list[Step]:
    width, products, y = rounds.width, [ub[name] for name in PRODUCT_BUFFERS], ub["y"]
    a_real, a_imag, b_real, b_imag = products

    def one_round(rows: int) -> list[Step]:
        count, gathered = rows * width, 2 * rows * round_up(width, 8)
        # Rows are ragged and start off lines, since the kernel cannot take a multiple of 8 frames.
        load = Transfer(count, 4, rows, aligned=False, ragged=True, cached=1, warm=True)
        store = Transfer(count, 8, rows, aligned=False, bursts_aligned=False, ragged=True)
        calls = [
            ("Sub", rounds.room, (a_real, b_imag), a_real),
            ("Add", rounds.room, (a_imag, b_real), a_imag),
            ("Gather", gathered, (a_real, a_imag), y),
            *[("Muls", gathered, (y,), y)] * bool(f["normalized"]),
        ]
        return [
            *(outlined("DataCopyPad", "mte2", load, writes=(to,)) for to in products),
            *(
                outlined(op, "vector", Vector(size, 4, ENTRIES[op].weights), reads, (to,))
                for op, size, reads, to in calls
            ),
            # One flag guards all five buffers of a round, so the store holds them all.
            outlined("DataCopyPad", "mte3", store, (y, *products)),
        ]

    full, rest = divmod(m, rounds.rows)
    last = one_round(rest) if rest else []
    return repeated(full * ceil_div(n, width), one_round(rounds.rows)) + last


def _index_table(mask: int) -> list[Step]:
    """Two arithmetic progressions, grown a repeat at a time, and four calls over all the table."""
    grown = 2 * (mask // REGISTER_BYTES + 6)
    work = (
        Scalar(2 * 8),
        Vector(grown * REGISTER_BYTES // 4, 4, calls=grown),
        Vector(mask // 4, 4, (1, 1, 1, 1)),
    )
    return [outlined("index table", "vector", part) for part in work]


def core_steps(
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
        Instruction("partner's product", "cube", (), None, Turn(partner.product)),
    ]
    message: list[Step] = [Wait("scalar", "fixpipe"), outlined("message", "scalar", Message())]
    own: list[Step] = [Wait("mte2", "cube"), *product, *message, Wait("mte2", "scalar")]
    split = [*split, Wait("mte2", "mte3")]
    combine = [*combine, Wait("mte2", "mte3")]

    def multiply(*, shared: bool) -> list[Step]:
        return [Loop(PRODUCTS - 1, own + turn * shared), *own]

    both = min(items, partner.items)
    first: list[Step] = [
        *split,
        *_index_table(mask),
        Wait("mte2", "vector"),
        Wait("cube", "vector"),
        Wait("cube", "mte3"),
    ]
    # The partner is a product ahead, so it starts its next item while this core combines.
    return [
        *(first + turn * (both > 0) + multiply(shared=both > 0)),
        *repeated(both - 1, turn + combine + split + multiply(shared=True)),
        *repeated(items - max(both, 1), combine + split + multiply(shared=False)),
        *combine,
    ]

"""The STFT's vector cores. Both levels prove the addresses; a full run then computes the values."""

from cost_models.ops import ceil_div, round_up
from cost_models.trace import Allocation
from tiler.kernels.matmul.buffers import Buffers
from tiler.kernels.matmul.product import Product, Source
from tiler.kernels.stft.instructions import (
    PRODUCT_BUFFERS,
    Partner,
    combine_steps,
    core_steps,
    split_steps,
)
from tiler.kernels.stft.problem import MATMULS, PRODUCTS, TILING_KEY, Stft
from tiler.kernels.stft.shares import (
    Rounds,
    Share,
    product_of,
    require_coverage,
    require_product,
    require_request,
    rounds_of,
    share_of,
)
from tiler.kernels.stft.values import COMPLEX, Tensors
from tiler.machine import Buffer, Core, Machine, require
from tiler.machine.buffers import whole
from tiler.machine.integers import unsigned
from tiler.machine.stream import Loop, Step
from tiler.modelling.structs import Fields


def replay(machine: Machine, p: Stft, f: Fields) -> None:
    machine.require_key(TILING_KEY)
    soc = machine.soc
    # The top of UB and of L1 carries the messages between vector and cube cores.
    for memory, size in (("UB", soc.ub_bytes), ("L1", soc.l1_bytes)):
        machine.capacity[memory] = min(machine.capacity[memory], size - soc.reserved_bytes)
    require_request(machine, p, f)
    for t in (f[name] for name in MATMULS):  # C8: all are initialised, over the same memory
        Buffers(Core(machine, 0, 0), product_of(t), t, t["singleCoreM"], t["singleCoreN"])
    shares = [share_of(f, index) for index in range(2 * machine.block_dim)]
    require_coverage(p, f, shares)
    kernel = _Kernel(machine, p, f, shares)

    kinds = [kernel.kind(index) for index in range(len(shares))]
    changes = [i for i in range(1, len(kinds)) if kinds[i] != kinds[i - 1]]
    traced: dict[object, tuple[list[Allocation], list[Step], float]] = {}
    for core in machine.cores(*changes, count=len(shares)):
        if machine.computes:
            if shares.index(shares[core.index]) == core.index:
                # other cores with this share write the same bits
                kernel.compute(core)
            continue
        if kinds[core.index] not in traced:
            traced[kinds[core.index]] = core.buffers, *kernel.trace(core)
        core.buffers[:], steps, effort = traced[kinds[core.index]]
        core.record(Loop(1, steps), effort * kernel.distinct)
    machine.launched_cores = machine.block_dim


class _Kernel:
    def __init__(self, machine: Machine, p: Stft, f: Fields, shares: list[Share]) -> None:
        self._machine, self._p, self._f, self._shares = machine, p, f, shares
        self._tensors = Tensors(machine, p, f)
        self.distinct = len(set(shares)) / len(shares)
        require(f["nFactorUbLoop"], "runaway_loop", "nFactorUbLoop is 0, so its bound wraps")
        self._samples = (f["nFactorUbLoop"] - 1) * f["nFactorUbFormer"] + f["nFactorUbTail"]
        detail = f"chunks hold {self._samples} samples of a frame, not {p.n_fft} to {p.pitch} (C5)"
        require(p.n_fft <= self._samples <= p.pitch, "coverage", detail)
        last_frame = (p.batch - 1) * p.length + (p.frames - 1) * p.hop
        Core(machine, 0, 0).touch(self._tensors.x, last_frame, self._samples)
        self._defined = min(self._samples, p.batch * p.length - last_frame)

    def kind(self, index: int) -> object:
        """What a core's instructions depend on."""
        pair = self._shares[index], self._shares[index ^ 1]
        return tuple((len(share.items), share.matmul) for share in pair)

    def _prepare(self, core: Core) -> tuple[list[Buffer], Product, Rounds] | None:
        """`Init`, and the checks of a core that has work."""
        f, share = self._f, self._shares[core.index]
        size = 4 * round_up(unsigned(2 * f["nFactorUbFormer"], 32), 64)
        queues = [core.buffer(name, size, 2) for name in ("x", "real", "imag")]
        table = f["maskUBSize"] // 256 * 256
        buffers = [core.buffer(name, table // 2, 2) for name in PRODUCT_BUFFERS]
        buffers.append(core.buffer("y", table, 2))
        for name in ("index table", "temporary"):
            core.buffer(name, f["maskUBSize"])
        if not share.items:
            return None
        queues[0].require_room("DataCopyPad", f["nFactorUbTail"], COMPLEX)
        t, m, n = f[share.matmul], len(share.rows), len(share.frames)
        require_product(self._machine, self._p, share, t, self._defined)
        return buffers, Product(core, product_of(t), t, m, n), rounds_of(f["maskUBSize"], m, n)

    def compute(self, core: Core) -> None:
        if prepared := self._prepare(core):
            (buffers, product, rounds), share = prepared, self._shares[core.index]
            for core.tile, item in enumerate(share.items):
                products = self._tensors.multiply(share, product, self._tensors.split(share, item))
                self._tensors.combine(share, item, products, rounds, buffers)

    def trace(self, core: Core) -> tuple[list[Step], float]:
        """A core's steps, and the effort of computing them."""
        if not (prepared := self._prepare(core)):
            return [], 0
        (_, product, rounds), p, f = prepared, self._p, self._f
        share, other = self._shares[core.index], self._shares[core.index ^ 1]
        items, m, n = len(share.items), len(share.rows), len(share.frames)
        # Each byte of x and of the plan comes from memory once, and after that from L2.
        frames_split = sum(len(each.items) * len(each.frames) for each in self._shares)
        rows_read = 2 * sum(len(each.items) * len(each.rows) for each in self._shares)
        x_uncached = p.batch * min(p.length / p.n_fft, p.frames) / frames_split
        product.run(Source(uncached=p.n_fft / rows_read), Source())
        ub = {buffer.name: whole(buffer) for buffer in core.buffers}
        steps = core_steps(
            *(f["maskUBSize"], items, Partner(len(other.items), lambda: self._product(other))),
            split_steps(ub, p, f, n, x_uncached),
            product.steps,
            combine_steps(ub, f, m, n, rounds),
        )
        passes = f["nFactorUbLoop"] + ceil_div(m, rounds.rows) * ceil_div(n, rounds.width)
        effort = PRODUCTS * product.effort + 30 * passes + (m + p.pitch) * n / 100
        return steps, 150 + items * effort

    def _product(self, share: Share) -> list[Step]:
        t = self._f[share.matmul]
        matmul = product_of(t)
        product = Product(Core(self._machine, 0, 0), matmul, t, matmul.m, matmul.n)
        product.run(Source(), Source())
        return product.steps

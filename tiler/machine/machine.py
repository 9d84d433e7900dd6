"""One launch: its cores, its tensors and what was found."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cost_models.socs import SYSTEM_WORKSPACE_BYTES, Soc
from cost_models.trace import CoreTrace, Trace
from tiler.machine.core import Core
from tiler.machine.faults import Fault, Finding, require
from tiler.machine.folding import folded
from tiler.machine.launch import Launch
from tiler.machine.ledger import Ledger
from tiler.machine.price import StreamPrices
from tiler.machine.stream import CoreStream, joined
from tiler.machine.tensors import Tensor, fill_with_samples, given_values
from tiler.modelling.dtypes import DType

_EFFORT_OF_AN_ELEMENT = 0.008  # to make it, and to compute and compare its reference


class Machine(Ledger):
    """With `given` inputs (even none) it `computes` values; else it checks bounds and traces."""

    def __init__(
        self,
        soc: Soc,
        launch: Launch,
        schedule_mode: int | None = None,
        given: Mapping[str, ArrayLike] | None = None,
        budget: float = 0,
        max_ub_bytes: int | None = None,
    ) -> None:
        super().__init__(soc, computes=given is not None, budget=budget, max_ub_bytes=max_ub_bytes)
        self.block_dim, self.tiling_key, self.workspace_bytes, _ = launch
        self.schedule_mode = schedule_mode
        self.inputs: dict[str, Tensor] = {}
        self.outputs: dict[str, Tensor] = {}
        self.launched_cores = self.block_dim
        self.footprint_bytes = 0  # of all tensors
        self.unjudged = {"tiling_key", "workspace"}  # what the replay has said nothing of
        self._given = given or {}
        self._workspaces: list[Tensor] = []
        self._phases: list[list[CoreStream]] = [[]]  # between SyncAll calls
        self._cores: list[Core] = []  # those of the latest phase
        self._cores_before: list[Core] = []
        self._core: Core | None = None
        self._comparisons: list[Callable[[], None]] = []

    @cached_property
    def trace(self) -> Trace:
        """The stream of a bounds run, priced."""
        priced = StreamPrices(self.soc)
        cores = [CoreTrace(*core[:3], priced(core.steps)) for core in joined(self._phases)]
        return Trace(self.launched_cores, self.footprint_bytes, cores)

    @cached_property
    def rng(self) -> "np.random.Generator":  # in quotes, since NumPy imports it on first use
        return np.random.default_rng(0)

    def require_key(self, *keys: int) -> None:
        """The kernel has code only for these tiling `keys`, given this request."""
        self.unjudged.discard("tiling_key")
        wanted = " or ".join(map(str, keys))
        detail = f"this request needs key {wanted}, not {self.tiling_key}"
        require(self.tiling_key in keys, "tiling_key", detail)

    def require_workspace(self, size_bytes: int) -> None:
        """The kernel uses `size_bytes` of workspace, the system's part included."""
        self.unjudged.discard("workspace")
        detail = f"the kernel uses {size_bytes} B of workspace, and has {self.workspace_bytes}"
        require(self.workspace_bytes >= size_bytes, "workspace_overrun", detail)

    def _tensor(self, name: str, elements: int, dtype: DType) -> Tensor:
        tensor = Tensor(name, elements, dtype, self.soc.allocation_slack_bytes)
        self.footprint_bytes += elements * dtype.itemsize
        self.spend(elements * _EFFORT_OF_AN_ELEMENT)
        if self.computes:
            tensor.allocate()
        return tensor

    def input(
        self, name: str, elements: int, dtype: DType, make: Callable[[], ArrayLike] | None = None
    ) -> Tensor:
        """An input that holds the caller's values, or those from `make`, or random ones."""
        tensor = self.inputs[name] = self._tensor(name, elements, dtype)
        tensor.is_shared = False
        if name in self._given:
            tensor.values[:] = given_values(self._given[name], tensor)
        elif self.computes and make:
            tensor.values[:] = np.ravel(make())
        elif self.computes:
            fill_with_samples(tensor, len(self.inputs))
        return tensor

    def output(
        self,
        name: str,
        elements: int,
        dtype: DType,
        reference: Callable[[], ArrayLike],
        *,
        tolerance: float = 0,
        tracked: bool = True,
        initial: float | None = None,
    ) -> Tensor:
        """An output that must equal `reference()` to the bit, or within `tolerance`.

        The machine sees to it that a `tracked` output is covered. That needs each loop to write
        one run of it; a replay whose loops do not must show the coverage itself.
        `initial` is the value that the runtime fills it with, as an OpDef's InitValue asks.
        """
        tensor = self.outputs[name] = self._tensor(name, elements, dtype)
        tensor.must_be_covered = (tracked or self.computes) and initial is None
        self.tracked += [tensor] * (tracked or self.computes)
        if initial is not None:
            tensor.mark_covered()
            if self.computes:
                tensor.values[:] = initial
        if self.computes and not self._given:
            self._comparisons.append(lambda: _compare(tensor, np.ravel(reference()), tolerance))
        return tensor

    def workspace(self, name: str, elements: int, dtype: DType) -> Tensor:
        """A tensor in the launch's workspace, after the system's part and those made before.

        Its values are undefined until a core writes them.
        """
        taken = sum(tensor.writable * tensor.itemsize for tensor in self._workspaces)
        self.require_workspace(SYSTEM_WORKSPACE_BYTES + taken + elements * dtype.itemsize)
        tensor = self._tensor(name, elements, dtype)
        self._workspaces.append(tensor)
        self.tracked.append(tensor)
        return tensor

    def cores(self, *breaks: int, count: int | None = None) -> Iterator[Core]:
        """Each of `count` cores in turn, by default `block_dim`.

        One may differ in kind from the one before it only at one of `breaks`.
        """
        count = self.launched_cores = self.block_dim if count is None else count
        every = ((index, 1) for index in range(count))
        for index, stands_for in every if self.computes else folded(count, breaks, self.tracked):
            before = [core for core in self._cores_before if core.index <= index]
            core = self._core = Core(self, index, stands_for, before[-1] if before else None)
            self._cores.append(core)
            self._phases[-1].append(CoreStream(index, stands_for, core.buffers, core.steps))
            yield core
            self._core = None

    def sync_all(self) -> None:
        """SyncAll: call it between two walks over `cores()`. Each core keeps its buffers."""
        if self._core:
            raise RuntimeError("call sync_all() between two loops over the cores, not inside one")
        if self.shared_memories is not None:
            raise RuntimeError("sync_all() is called in a full run, but not in a bounds run")
        for tensor in self._settled():
            if self.computes:
                tensor.writer[:] = 0
        self._cores_before, self._cores = self._cores or self._cores_before, []
        self._phases.append([])

    @property
    def has_synced(self) -> bool:
        return len(self._phases) > 1

    def _settled(self) -> list[Tensor]:
        shared = [*self.outputs.values(), *self._workspaces]
        for tensor in shared:
            tensor.settle()
        return shared

    def locate(self, fault: Fault) -> Finding:
        core = self._core
        return Finding(fault.kind, fault.detail, *((core.index, core.tile) if core else ()))

    def forget_cores(self) -> None:
        """They refer back to the machine, which would keep its tensors until a full collection."""
        self._core, self._cores, self._cores_before, self._comparisons = None, [], [], []

    def finish(self) -> None:
        for tensor in self._settled():
            if tensor.must_be_covered:
                tensor.require_written()
        for compare in self._comparisons:
            compare()


def _compare(tensor: Tensor, wanted: NDArray[Any], tolerance: float) -> None:
    got, wanted = tensor.values, wanted.astype(tensor.dtype.numpy, copy=False)
    if tolerance:
        wide = np.complex64 if got.dtype.kind == "c" else np.float32
        wrong = ~(np.abs(got.astype(wide) - wanted.astype(wide)) <= tolerance)
    else:
        bits = f"u{tensor.itemsize}"
        wrong = got.view(bits) != wanted.view(bits)
    if wrong.any():
        at = int(wrong.argmax())
        writer = f", which core {tensor.writer[at] - 1} wrote," if tensor.writer[at] else ""
        raise Fault(
            "wrong_output",
            f"{np.count_nonzero(wrong)} of {wrong.size} elements are wrong; "
            f"{tensor.name}[{at}]{writer} is {got[at]}, not {wanted[at]}",
        )

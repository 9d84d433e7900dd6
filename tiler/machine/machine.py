"""One launch: its cores, its tensors and what was found."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cost_models.socs import Soc
from cost_models.trace import CoreTrace, Trace
from tiler.machine.core import Core
from tiler.machine.faults import Fault, Finding, require
from tiler.machine.folding import folded
from tiler.machine.launch import Launch
from tiler.machine.tensors import Tensor, given_values, sample
from tiler.modelling.dtypes import DType

_EFFORT_OF_AN_ELEMENT = 0.008  # to make it, and to compute and compare its reference


class OverBudget(Exception):
    """A full run took far longer than its bounds run foretold, as a runaway loop does."""


class Machine:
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
        self.soc = soc
        self.block_dim, self.tiling_key, self.workspace_bytes, _ = launch
        self.schedule_mode = schedule_mode
        self.computes = given is not None
        self.capacity = {
            "UB": min(soc.ub_bytes, max_ub_bytes or soc.ub_bytes),
            "L1": soc.l1_bytes,
            "L0A": soc.l0a_bytes,
            "L0B": soc.l0b_bytes,
            "L0C": soc.l0c_bytes,
            "BT": soc.bias_table_bytes,
        }
        self.inputs: dict[str, Tensor] = {}
        self.outputs: dict[str, Tensor] = {}
        self.tracked: list[Tensor] = []
        self.notes: dict[str, Finding] = {}
        self.trace = Trace(self.block_dim)
        self.effort = 0.0  # about the microseconds of a full run
        self._given = given or {}
        self._budget = budget
        self._core: Core | None = None
        self._comparisons: list[Callable[[], None]] = []

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def require_key(self, *keys: int) -> None:
        wanted = " or ".join(map(str, keys))
        detail = f"this request needs key {wanted}, not {self.tiling_key}"
        require(self.tiling_key in keys, "tiling_key", detail)

    def _tensor(self, name: str, elements: int, dtype: DType) -> Tensor:
        tensor = Tensor(name, elements, dtype, self.soc.allocation_slack_bytes)
        self.trace.footprint_bytes += elements * dtype.itemsize
        self.spend(elements * _EFFORT_OF_AN_ELEMENT)
        if self.computes:
            tensor.allocate()
        return tensor

    def input(
        self, name: str, elements: int, dtype: DType, make: Callable[[], ArrayLike] | None = None
    ) -> Tensor:
        """An input that holds the caller's values, or those from `make`, or random ones."""
        tensor = self.inputs[name] = self._tensor(name, elements, dtype)
        if name in self._given:
            tensor.values[:] = given_values(self._given[name], tensor)
        elif self.computes:
            tensor.values[:] = np.ravel(make() if make else sample(dtype, elements, self.rng))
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
    ) -> Tensor:
        """An output that must equal `reference()` to the bit, or within `tolerance`.

        The machine sees to it that a `tracked` output is covered. That needs each loop to write
        one run of it; a replay whose loops do not must show the coverage itself.
        """
        tensor = self.outputs[name] = self._tensor(name, elements, dtype)
        if tracked or self.computes:
            self.tracked.append(tensor)
        if self.computes and not self._given:
            self._comparisons.append(lambda: _compare(tensor, np.ravel(reference()), tolerance))
        return tensor

    def cores(self, *breaks: int, count: int | None = None) -> Iterator[Core]:
        """Each core in turn. One may differ from the one before it in kind only at a break."""
        count = self.trace.launched_cores = self.block_dim if count is None else count
        every = ((index, 1) for index in range(count))
        for index, stands_for in every if self.computes else folded(count, breaks, self.tracked):
            core = self._core = Core(self, index, stands_for)
            self.trace.cores.append(CoreTrace(index, stands_for, core.buffers, core.steps))
            yield core
            self._core = None

    def spend(self, effort: float) -> None:
        self.effort += effort
        if self.computes and self.effort > self._budget:
            raise OverBudget

    def locate(self, fault: Fault) -> Finding:
        core = self._core
        return Finding(fault.kind, fault.detail, *((core.index, core.tile) if core else ()))

    def note(self, kind: str, detail: str) -> None:
        """Something that the caller should know, but that fails no tiling. The first is kept."""
        self.notes.setdefault(kind, self.locate(Fault(kind, detail)))

    def finish(self) -> None:
        for tensor in self.tracked:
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

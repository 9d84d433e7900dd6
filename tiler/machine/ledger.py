"""What the cores of one replayed launch share: the chip, the effort so far and the notes."""

import numpy as np
from numpy.typing import NDArray

from cost_models.socs import Soc
from tiler.machine.faults import Fault, Finding
from tiler.machine.tensors import Tensor


class OverBudget(Exception):
    """A full run took far longer than its bounds run foretold, as a runaway loop does."""


class Ledger:
    """A run that `computes` values may spend `budget`. `capacity` is each memory's, in bytes."""

    def __init__(
        self, soc: Soc, *, computes: bool, budget: float, max_ub_bytes: int | None
    ) -> None:
        self.soc = soc
        self.computes = computes
        self.capacity = {
            "UB": min(soc.ub_bytes, max_ub_bytes or soc.ub_bytes),
            "L1": soc.l1_bytes,
            "L0A": soc.l0a_bytes,
            "L0B": soc.l0b_bytes,
            "L0C": soc.l0c_bytes,
            "BT": soc.bias_table_bytes,
        }
        self.tracked: list[Tensor] = []  # those whose writes a folded loop must fill in
        # Cores run one after another, so without a SyncAll they can all use the same arrays.
        self.shared_memories: dict[str, NDArray[np.uint8]] | None = None
        self.notes: dict[str, Finding] = {}
        self.effort = 0.0  # about the microseconds of a full run
        self._budget = budget

    def spend(self, effort: float) -> None:
        self.effort += effort
        if self.computes and self.effort > self._budget:
            raise OverBudget

    def locate(self, fault: Fault) -> Finding:
        return Finding(fault.kind, fault.detail)

    def note(self, kind: str, detail: str) -> None:
        """Something that the caller should know, but that fails no tiling. The first is kept."""
        if kind not in self.notes:
            self.notes[kind] = self.locate(Fault(kind, detail))

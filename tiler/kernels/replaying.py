"""Runs a kernel's replay on the bytes of one launch."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cost_models.socs import Soc, host_view
from tiler.errors import InvalidRequest, unknown
from tiler.kernels.kernel import Kernel, OwnRun
from tiler.machine import Fault, Machine, require
from tiler.machine.faults import Finding, Verdict
from tiler.machine.launch import Launch
from tiler.machine.ledger import OverBudget
from tiler.modelling.dtypes import DType
from tiler.modelling.mistakes import mistake
from tiler.modelling.structs import Fields
from tiler.modelling.values import Shape

# In `Machine.effort`, which is about microseconds of a full run.
MAX_EFFORT = 30_000_000
MAX_FULL_BYTES = 2 << 30


class Replay(NamedTuple):
    """A launch, with the kernel, problem and chip that it is for."""

    kernel: Kernel[Any]
    shape: Shape
    problem: Any
    soc: Soc
    max_cores: int | None
    max_ub_bytes: int | None
    launch: Launch
    schedule_mode: int | None
    dtype: DType
    attrs: tuple[tuple[str, Any], ...]

    def run(
        self,
        inputs: Mapping[str, ArrayLike] | None = None,
        budget: float = 0,
        *,
        syncs: bool = True,
    ) -> tuple[Machine, Verdict]:
        """With `inputs`, even none, a full run that may spend `budget`; else a bounds run.

        A full run is quicker if it is told that the kernel never `syncs` its cores.
        """
        kernel = self.kernel
        if kernel.replay is None:
            raise InvalidRequest("kernel", f"{kernel.name} has no replay, so it cannot be executed")
        if isinstance(kernel.replay, OwnRun):
            return kernel.replay.run(self, inputs)
        machine = Machine(
            self.soc, self.launch, self.schedule_mode, inputs, budget, self.max_ub_bytes
        )
        machine.shared_memories = None if syncs else {}
        faults: tuple[Finding, ...] = ()
        try:
            with np.errstate(all="ignore"):  # undefined memory is NaN, and int32 wraps
                kernel.replay(machine, self.problem, self.read_fields())
                machine.finish()
        except Fault as fault:
            faults = (machine.locate(fault),)
        except (OverBudget, InvalidRequest):
            raise
        except Exception as error:
            raise mistake(error, kernel.replay) from error
        finally:
            machine.forget_cores()
        level: Literal["full", "bounds"] = "full" if machine.computes else "bounds"
        return machine, Verdict(level, faults, tuple(machine.notes.values()))

    def accepted(self, inputs: Mapping[str, ArrayLike] | None = None, budget: float = 0) -> Machine:
        """`run`, for a caller to whom a wrong tiling is an error."""
        machine, verdict = self.run(inputs, budget)
        if not verdict.ok:
            raise InvalidRequest("answer", f"is not a legal tiling: {verdict.faults[0]}")
        return machine

    def execute(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        machine = self.accepted()
        require_computable(machine)
        for name in inputs.keys() - machine.inputs.keys():
            raise unknown("inputs", name, machine.inputs)
        for name in machine.inputs.keys() - inputs.keys():
            raise InvalidRequest("inputs", f"{name} is missing")
        machine = self.accepted(inputs, 2 * MAX_EFFORT)
        return {name: tensor.values for name, tensor in machine.outputs.items()}

    def read_fields(self) -> Fields:
        """The struct's fields, if the launch suits the chip and the struct."""
        block_dim, tiling_key, workspace_bytes, data = self.launch
        most = self.kernel.most_blocks(host_view(self.soc, self.max_cores, self.max_ub_bytes))
        require(1 <= block_dim <= most, "block_dim", f"{block_dim} is outside 1 to {most}")
        require(workspace_bytes >= 0, "workspace", f"{workspace_bytes} B is negative")
        struct = self.kernel.struct_for(self.problem, tiling_key)
        if struct is None:
            raise Fault("tiling_key", f"{self.kernel.name} has no key {tiling_key}")
        if len(data) != struct.size:
            raise Fault("tiling_size", f"data has {len(data)} B and the struct {struct.size}")
        return struct.unpack(data)


def too_large(machine: Machine) -> bool:
    return machine.effort > MAX_EFFORT or machine.footprint_bytes > MAX_FULL_BYTES


def require_computable(machine: Machine) -> None:
    if too_large(machine):
        raise InvalidRequest(
            "check",
            f"too large to compute in full (the limits are {MAX_FULL_BYTES >> 30} GiB of tensors "
            "and about half a minute); take 'auto' or 'bounds'",
        )

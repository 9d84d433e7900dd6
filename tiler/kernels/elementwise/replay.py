"""elementwise's loops. The formula is the user's, so a check runs one that shows any mix-up."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tiler.errors import InvalidRequest
from tiler.kernels.elementwise.operations import WEIGHTS
from tiler.kernels.elementwise.problem import Elementwise
from tiler.kernels.replaying import Replay
from tiler.machine import Buffer, Core, Machine, require
from tiler.machine.loops import big_small_shares, stream, tail_core_shares
from tiler.machine.stream import outlined
from tiler.machine.work import Vector
from tiler.modelling.dtypes import DType
from tiler.modelling.structs import Fields

Formula = Callable[..., Any]


def replay(
    machine: Machine, problem: Elementwise, fields: Fields, formula: Formula | None = None
) -> None:
    machine.require_key(0)
    machine.require_workspace(0)
    n, evaluate = problem.elements, formula or partial(_mix, problem.outputs)
    inputs = [machine.input(f"x{i}", n, dtype) for i, dtype in enumerate(problem.inputs)]

    def reference(which: int) -> NDArray[Any]:
        return _mix(problem.outputs[which : which + 1], *(x.values for x in inputs))[0]

    outputs = [
        machine.output(f"y{i}", n, dtype, partial(reference, i))
        for i, dtype in enumerate(problem.outputs)
    ]
    machine.spend(n * len(inputs) * (1 + len(outputs)) / 300)
    weights = tuple([WEIGHTS[op] for op in problem.vector_ops])
    name = " ".join(problem.vector_ops[:8])

    def compute(core: Core, loaded: list[Buffer], results: list[Buffer], count: int) -> None:
        if core.computes:
            values = evaluate(
                *(q.view(x.dtype, count) for q, x in zip(loaded, inputs, strict=True))
            )
            values = values if isinstance(values, tuple | list) else [values]
            for queue, y, result in zip(results, outputs, values, strict=True):
                queue.view(y.dtype, count)[:] = result
        reads, writes = tuple([q.whole for q in loaded]), tuple([q.whole for q in results])
        work = Vector(count, problem.working_size, weights)
        core.record(outlined(name, "vector", work, reads, writes), 20)

    pad = problem.layout == "tail_core"
    for share in (tail_core_shares if pad else big_small_shares)(machine, fields):
        if problem.layout == "big_small_32":
            end = share.start + (share.tiles - 1) * share.tile + share.tail
            require(end <= 1 << 32, "offset_overflow", f"a core ends at {end}, past 32 bits")
        longest = min(share.tile, n) * max(tensor.itemsize for tensor in (*inputs, *outputs))
        if pad and longest > 65535:
            machine.note("copy_length", f"a copy of {longest} B needs a length of over 16 bits")
        for i, dtype in enumerate(problem.temporaries):
            share.core.buffer(f"t{i}", share.tile * dtype.itemsize)
        stream(share, inputs, outputs, compute, pad=pad, depth=problem.buffers)


def _mix(dtypes: Sequence[DType], *inputs: NDArray[Any]) -> list[NDArray[Any]]:
    """Outputs whose bits depend on every input's."""
    mixed = np.zeros(len(inputs[0]), np.uint32)
    for values in inputs:
        mixed *= 31
        mixed += values.view(f"u{values.itemsize}").astype(np.uint32)
    return [mixed.astype(f"u{dtype.itemsize}").view(dtype.numpy) for dtype in dtypes]


class Solved(Protocol):
    """What `apply` needs of a `tiler.Tiling`."""

    @property
    def replay(self) -> Replay: ...


def apply(tiling: Solved, formula: Formula, *inputs: ArrayLike) -> NDArray[Any] | tuple[Any, ...]:
    """Runs your NumPy `formula` tile by tile, as the kernel would. Outputs come shaped."""
    ours = tiling.replay
    if ours.kernel.name != "elementwise":
        raise InvalidRequest("kernel", f"apply takes an elementwise tiling, not {ours.kernel.name}")
    yours = ours._replace(kernel=replace(ours.kernel, replay=partial(replay, formula=formula)))
    flat = yours.execute({f"x{i}": values for i, values in enumerate(inputs)})
    outputs = tuple(values.reshape(ours.shape) for values in flat.values())
    return outputs if len(outputs) > 1 else outputs[0]

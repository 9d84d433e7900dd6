"""The execute pass: moves and computes an instruction's values, in NumPy."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiler.machine.call import Local
from tiler.machine.instruction import Instruction, Operand

POISON = 0xFF  # undefined memory: NaN as a float
_COMBINE = {"add": np.add, "max": np.maximum, "min": np.minimum}


class Memory(NamedTuple):
    """One core's own memories, such as "UB", as bytes. `leftover` is what scratch is left with."""

    local: Mapping[str, NDArray[np.uint8]]
    leftover: int = POISON


def execute(
    instruction: Instruction,
    memory: Memory,
    tensor: NDArray[np.uint8] | None = None,
    offset: int = 0,
) -> None:
    """Runs an instruction that passed its checks. Its global operand is at `tensor[offset]`.

    Undefined memory is NaN and integers wrap, so call this under `np.errstate(all="ignore")`.
    """
    if instruction.meaning is None:
        return
    if instruction.in_place:
        instruction.meaning(memory)
        return
    operands, step = instruction.operands, instruction.serial
    if instruction.pipe != "vector" and len(operands) == 2 and not instruction.atomic:
        to, source = operands  # a plain copy, which is the commonest
        values = instruction.meaning(_view(source, memory, tensor, offset))
        _view(to, memory, tensor, offset)[...] = values
        return
    views = [_view(operand, memory, tensor, offset) for operand in operands]
    if not step:
        _apply(instruction, operands, views, memory)
        return
    lanes = [operand.lanes for operand in operands if operand.lanes is not None]
    for start in range(0, len(lanes[0]), step):
        parts = [
            operand._replace(lanes=indices[start : start + step])
            for operand, indices in zip(operands, lanes, strict=True)
        ]
        _apply(instruction, parts, views, memory)


def _view(
    operand: Operand, memory: Memory, tensor: NDArray[np.uint8] | None, offset: int
) -> NDArray[Any]:
    at, dtype = operand.at, operand.at.dtype.numpy
    if not isinstance(at, Local):
        return np.ndarray(operand.shape, dtype, tensor, offset, operand.strides)
    data = memory.local[at.memory]
    if operand.open_ended:
        return np.ndarray((len(data) - at.address) // dtype.itemsize, dtype, data, at.address)
    return np.ndarray(operand.shape, dtype, data, at.address, operand.strides)


def _apply(
    instruction: Instruction, operands: Sequence[Operand], views: list[NDArray[Any]], memory: Memory
) -> None:
    assert instruction.meaning
    sources, destinations, scratch = [], [], []
    for operand, view in zip(operands, views, strict=True):
        if operand.access in ("read", "update"):
            sources.append(view if operand.lanes is None else view[..., operand.lanes])
        if operand.access in ("write", "update"):
            destinations.append((operand, view))
        elif operand.access == "scratch":
            scratch.append(view)
    results = instruction.meaning(*sources)
    if len(destinations) == 1:
        results = (results,)
    if len(destinations) + len(scratch) > 1:  # a result may be a view of what is written first
        results = [np.array(result) for result in results]
    for view in scratch:
        view.view(np.uint8)[...] = memory.leftover
    for (operand, view), result in zip(destinations, results, strict=True):
        if instruction.atomic:
            view[...] = _COMBINE[instruction.atomic](view, result)
        elif operand.open_ended:
            view[: len(result)] = result[: len(view)]
        elif operand.lanes is None:
            view[...] = result
        else:
            view[..., operand.lanes] = result

"""The check pass: the rules of memory that every instruction must keep."""

from collections.abc import Iterator

from cost_models.ops import round_up
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, Soc
from tiler.machine.call import Local
from tiler.machine.faults import Fault
from tiler.machine.instruction import Instruction, Offsets, Operand


def local_faults(instruction: Instruction, soc: Soc, allocated_bytes: int = 0) -> list[Fault]:
    """What is wrong with its operands in UB, of which buffers take up `allocated_bytes`.

    If all of these are mild, the instruction can be executed.
    """
    faults: list[Fault] = []
    for operand in instruction.operands:
        at = operand.at
        if isinstance(at, Local) and at.memory == "UB" and (extent := operand.extent):
            inside = 0 <= at.address <= at.address + extent <= min(at.end, soc.ub_bytes)
            if not inside or at.address % BLOCK_BYTES or at.end <= at.begin:
                faults += _operand_faults(instruction, operand, at, soc)
    faults += instruction.warnings
    spare = max(soc.ub_bytes - allocated_bytes, 0)
    if instruction.spare_bytes > spare:
        detail = (
            f"{instruction.op} needs {instruction.spare_bytes} B of UB outside all buffers, "
            f"and {spare} B are left"
        )
        faults.append(Fault("ub_no_spare", detail, mild=True))
    return faults


def _operand_faults(
    instruction: Instruction, operand: Operand, at: Local, soc: Soc
) -> Iterator[Fault]:
    op, writes = instruction.op, operand.access != "read"
    verb, buffer = ("write" if writes else "read"), at.name and f" {at.name}"
    if at.end <= at.begin:
        yield Fault("ub_no_buffer", f"{op} {verb}s a tensor that was never given a buffer")
        return
    alignment = instruction.alignment[not writes]
    if at.address % alignment:
        detail = f"{op} {verb}s from byte {at.address} of UB, which is no multiple of {alignment}"
        yield Fault("ub_misaligned", detail)
    stop = operand.start + at.dtype.itemsize if operand.open_ended else operand.stop
    if at.address < 0:
        yield Fault("ub_past_chip", f"{op} {verb}s {-at.address} B before the start of UB")
    elif stop > soc.ub_bytes:
        detail = f"{op} {verb}s to byte {stop}, {stop - soc.ub_bytes} B past UB's {soc.ub_bytes}"
        yield Fault("ub_past_chip", detail)
    elif (past := stop - round_up(at.end, BLOCK_BYTES)) > 0:
        detail = (
            f"{op} {verb}s {past} B past the end of its buffer{buffer}, "
            f"which has {at.end - at.begin}"
        )
        # What is read there is often thrown away. If it is not, the output depends on leftovers.
        yield Fault(f"ub_{verb}_past_buffer", detail, mild=not writes)


def global_faults(
    instruction: Instruction, name: str, size_bytes: int, offsets: Offsets
) -> list[tuple[int, Fault]]:
    """Checks one instruction at many byte `offsets` in the tensor `name`.

    Gives each fault with the index of the offset at which it is worst.
    """
    operand = instruction.in_global
    if operand is None or not operand.extent or not len(offsets):
        return []
    first, last = int(offsets.argmin()), int(offsets.argmax())
    found = []
    for index in dict.fromkeys([first, last] if offsets[first] < 0 else [last]):
        start, writes = int(offsets[index]), operand.access != "read"
        fault = overrun(instruction.op, name, size_bytes, start, operand.extent, writes=writes)
        found += [(index, fault)] if fault else []
    return found


def overrun(
    op: str, name: str, size_bytes: int, start: int, length: int, *, writes: bool
) -> Fault | None:
    """The fault, if any, of an access to `length` bytes from byte `start` of the tensor `name`.

    An allocation is rounded up to 32 B and usually to 512 B, so an overrun within those is mild.
    """
    verb, stop = "write" if writes else "read", start + length
    if start < 0:
        return Fault(
            f"gm_{verb}_out_of_bounds", f"{op} {verb}s {-start} B before the start of {name}"
        )
    if stop <= size_bytes:
        return None
    detail = f"{op} {verb}s {stop - size_bytes} B past the end of {name}, which has {size_bytes} B"
    for grain, kind in ((BLOCK_BYTES, "last_block"), (LINE_BYTES, "within_512")):
        if stop <= round_up(size_bytes, grain):
            return Fault(f"gm_{verb}_{kind}", detail, mild=True)
    return Fault(f"gm_{verb}_out_of_bounds", detail)

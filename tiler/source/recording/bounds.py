"""Applies the machine's rules of memory to every recorded call and scalar access."""

from collections.abc import Iterator

from cost_models.socs import Soc
from tiler.machine.call import Local
from tiler.machine.check import global_faults, local_faults
from tiler.machine.instruction import Access, Instruction, Operand
from tiler.machine.work import Scalar
from tiler.source.recording.log import Found, Log, found, found_fault
from tiler.source.recording.records import Record
from tiler.source.recording.runtime import NONE
from tiler.source.recording.steps import Buffer, Touch


def call_faults(log: Log) -> Iterator[Found]:
    """What is wrong with single calls, wherever in global memory they point."""
    seen = set()
    for number, record in enumerate(log.records):
        for fault in record.faults:
            if (key := (fault.kind, fault.place or record.place)) not in seen:
                seen.add(key)
                yield found_fault(fault, *log.first_of(number))


def address_faults(log: Log, soc: Soc) -> Iterator[Found]:
    """Of the overruns at one line, the furthest comes first."""
    groups = [(log.records[n], at, log.offsets[at]) for n, at in log.addressed]
    for record, positions, offsets in sorted(groups, key=lambda group: -group[2].max()):
        if isinstance(record.step, Touch) and isinstance(at := record.step.at, Local):
            for worst in {int(offsets.argmin()), int(offsets.argmax())}:
                touch = record.step._replace(at=at._replace(address=int(offsets[worst])))
                for fault in local_faults(_as_instruction(touch), soc):
                    if fault.kind != "ub_misaligned":  # a scalar may lie anywhere in a block
                        yield found_fault(fault, *log.where(positions[worst]))
            continue
        instruction = instruction_of(record)
        assert record.tensor is not None and instruction.in_global
        if record.tensor != NONE:
            tensor = log.tensors[record.tensor]
            for worst, fault in global_faults(instruction, tensor.name, tensor.bytes, offsets):
                yield found_fault(fault, *log.where(positions[worst]))
        elif extent := instruction.in_global.extent:
            detail = (
                f"{instruction.op} reaches {extent} B of a GlobalTensor that points at no tensor: "
                "SetGlobalBuffer was not called, or was given an input that is absent"
            )
            yield found("fault", "gm_no_tensor", detail, *log.where(positions[0]))


def buffer_notes(log: Log, soc: Soc) -> Iterator[Found]:
    """Buffers may reach past the UB, as long as nothing touches that part."""
    for number, (step, *_) in enumerate(log.records):
        if isinstance(step, Buffer) and (past := step.end - soc.ub_bytes) > 0:
            detail = f"the buffer {step.first.name} ends {past} B past UB's {soc.ub_bytes}"
            yield found("note", "ub_overflow", detail, *log.first_of(number))
            return


def instruction_of(record: Record) -> Instruction:
    """Of a record that has an offset."""
    if isinstance(record.step, Touch):
        return _as_instruction(record.step)
    assert isinstance(record.step, Instruction)
    return record.step


def _as_instruction(touch: Touch) -> Instruction:
    op, size = ("SetValue" if touch.access == "write" else "GetValue"), touch.at.dtype.itemsize
    access: Access = "write" if touch.access == "write" else "read"
    operand = Operand(touch.at, (touch.itemsize // size,), (size,), access)
    return Instruction(op, "scalar", (operand,), None, Scalar(1, 1, 0), touch.place)

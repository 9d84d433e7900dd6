"""Makes one instruction of a register function: checks its steps, and counts its work."""

from collections.abc import Iterator

import numpy as np

from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES, Soc
from tiler.machine.api.entry import Array
from tiler.machine.check import local_faults
from tiler.machine.faults import Fault, Unsupported
from tiler.machine.instruction import Access, Instruction, Operand
from tiler.machine.registers.schedule import Schedule
from tiler.machine.registers.steps import FIRST_STEP, KINDS, MOVES, UNDEFINED, Form, Function
from tiler.machine.registers.usage import mask_extents, used_bytes
from tiler.machine.work import Registers

FUNCTION = "VectorFunction"
# The API's names of the steps that are one form of a call, or one half of it.
_CALLS = {
    **dict.fromkeys(("LoadOdd", "LoadBlocks", "LoadMask"), "LoadAlign"),
    **dict.fromkeys(("StoreOdd", "StoreBlocks", "StoreMask"), "StoreAlign"),
    "StoreSqueezed": "StoreUnAlign",
}


def decode_function(function: Function, soc: Soc) -> Instruction:
    """Its operands are what each load and store reaches inside its buffer. Its `warnings` are all
    that is wrong with its steps, each at its own line."""
    forms, steps = function
    for form in forms:
        if form.opaque and not KINDS[form.name].moves:
            raise Unsupported(f"{form.name} of a register of this type", form.place)
    counts = np.bincount(steps["form"])
    by_form = np.split(np.argsort(steps["form"], kind="stable"), counts.cumsum()[:-1])
    extents, known = mask_extents(function, by_form)
    used, reach = used_bytes(function, extents), np.zeros(len(steps), np.int64)
    operands: dict[Operand, None] = {}
    faults: list[Fault] = []
    for form, numbers in zip(forms, by_form, strict=True):
        if move := MOVES.get(form.name):
            own = steps[numbers]
            reach[numbers] = move.reach(form, own, used[numbers])
            # Where values decide the mask, only a run with values shows how far it goes.
            first_only = np.minimum(reach[numbers], numbers == numbers[0])
            sure = np.where(known[numbers], reach[numbers], first_only)
            faults += _address_faults(form, own, sure, soc)
            operands.update(dict.fromkeys(_operands(form, own, reach[numbers], soc)))
            faults += _unaligned_faults(form, function, numbers)
    return Instruction(
        FUNCTION,
        "vector",
        tuple(operands),
        Schedule(function, reach),
        _work(forms, counts.tolist()),
        forms[0].place,
        alignment=(1, 1),
        warnings=tuple(faults),
        in_place=True,
    )


def _work(forms: list[Form], counts: list[int]) -> Registers:
    operations = slow = stores = 0
    for form, count in zip(forms, counts, strict=True):
        kind, passes = KINDS[form.name], count * form.registers
        operations, slow = operations + passes * kind.operations, slow + passes * kind.slow
        stores += count * form.lanes * (form.name in MOVES and MOVES[form.name].stores)
    return Registers(stores, operations, slow)


def _span(form: Form, start: int, stop: int) -> Operand:
    move, at = MOVES[form.name], form.buffer._replace(address=start)
    access: Access = "write" if move.stores else "read"
    return Operand(at, (stop - start,), (1,), access, open_ended=move.indexed)


def _operands(form: Form, steps: Array, reach: Array, soc: Soc) -> Iterator[Operand]:
    if len(starts := steps["address"][reach > 0]):
        start = max(int(starts.min()), form.buffer.begin)
        stop = min(int((starts + reach[reach > 0]).max()), form.buffer.end, soc.ub_bytes)
        if start < stop:
            yield _span(form, start, stop)


def _address_faults(form: Form, steps: Array, reach: Array, soc: Soc) -> Iterator[Fault]:
    """Holds the steps that lie furthest out, and one that is misaligned, to the rules of memory."""
    move, name, buffer = MOVES[form.name], _CALLS.get(form.name, form.name), form.buffer
    addresses, alignment = steps["address"].astype(np.int64), move.route(form).alignment
    if not move.stores and not move.indexed and form.name != "LoadBlocks":
        whole = move.reach(form, steps[:1], np.array([2 * REGISTER_BYTES]))
        past = int(addresses.max() + whole[0]) - soc.ub_bytes
        if past > 0 and (addresses + reach)[reach > 0].max(initial=0) <= soc.ub_bytes:
            detail = f"{name} reads {past} B past UB's {soc.ub_bytes}, into lanes that are not used"
            yield Fault("ub_load_past_chip", detail, mild=True, place=form.place)
    starts, stops = addresses[reach > 0], (addresses + reach)[reach > 0]
    if not len(starts):
        return
    for worst in dict.fromkeys((stops.argmax(), starts.argmin(), (starts % alignment).argmax())):
        operand = _span(form, int(starts[worst]), int(stops[worst]))
        alone = Instruction(name, "vector", (operand,), None, Registers(0, 0))
        for fault in local_faults(alone._replace(alignment=(alignment, alignment)), soc):
            fault.place = form.place
            yield fault
    if 0 <= (first := int(starts.min())) < buffer.begin:
        verb = "write" if move.stores else "read"
        detail = f"{name} {verb}s {buffer.begin - first} B before its buffer {buffer.name}"
        yield Fault(f"ub_{verb}_past_buffer", detail, mild=not move.stores, place=form.place)


def _unaligned_faults(form: Form, function: Function, numbers: Array) -> Iterator[Fault]:
    """An UnalignReg holds the part of a block that comes before a load, or after a store."""
    steps = function.steps[numbers]
    if form.name == "LoadUnAlign":
        if ((steps["after"] == UNDEFINED) & (steps["address"] % BLOCK_BYTES != 0)).any():
            detail = "LoadUnAlign has no LoadUnAlignPre before it, so its first bytes are undefined"
            yield Fault("unaligned_unpaired", detail, place=form.place)
    elif form.name == "StoreUnAlign":
        last = steps[~np.isin(FIRST_STEP + numbers, function.steps["after"])]
        if lost := int(
            np.minimum((last["address"] + last["scalar"]) % BLOCK_BYTES, last["scalar"]).max(
                initial=0
            )
        ):
            detail = f"StoreUnAlign has no StoreUnAlignPost after it, so its last {lost} B are lost"
            yield Fault("unaligned_unpaired", detail, place=form.place)

"""Decodes a call of the Ascend C API into an instruction, by the call's entry in `api`."""

from cost_models.socs import Soc
from tiler.machine.api import ENTRIES
from tiler.machine.api.entry import Arguments
from tiler.machine.call import Call
from tiler.machine.faults import Unsupported
from tiler.machine.instruction import Instruction


def decode(call: Call, soc: Soc) -> Instruction:
    """Raises a Fault if the call breaks a rule of the API, and Unsupported if it has no entry."""
    if call.name not in ENTRIES:
        raise Unsupported(call.name, call.place)
    entry = ENTRIES[call.name]
    try:
        return entry.decode(Arguments(call, soc, entry.weights))
    except Unsupported as form:
        raise Unsupported(form.name, call.place) from None

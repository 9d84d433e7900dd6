"""What an entry of the table is written with."""

from collections.abc import Callable
from typing import Any, TypeAlias

from cost_models.socs import Soc
from tiler.machine.call import Call
from tiler.machine.instruction import Instruction


class Arguments:
    """A call's arguments, as attributes."""

    def __init__(self, call: Call, soc: Soc) -> None:
        self.call, self.soc = call, soc


Entry: TypeAlias = Callable[[Arguments], Instruction]
ENTRIES: dict[str, Any] = {}

"""Finds the line of the operator's source that a stack of return addresses stands for."""

import linecache
import os
import re
import subprocess
from pathlib import Path

from tiler.io.compiler import BuildError, cache_folder
from tiler.machine.call import Place
from tiler.source.recording.runtime import HEADERS, NONE, runtime


class Places:
    """The places in the library `path`, which is loaded at `base`."""

    def __init__(self, path: Path, base: int) -> None:
        self._path, self._base, self._size = path, base, path.stat().st_size
        self._not_the_users = (str(HEADERS.parent), str(cache_folder()), "/usr/include/", "??")
        self._at_address: dict[int, Place | None] = {}
        self._numbered: dict[int, Place | None] = {NONE: None}

    def __getitem__(self, number: int) -> Place | None:
        """The innermost call in the user's own files, of the runtime's stack `number`."""
        if number not in self._numbered:
            stack = self._stack(number)
            if any(address not in self._at_address for address in stack):
                later = range(number, runtime().tiler_place_count())  # these will be asked for next
                self._look_up({a for n in later for a in self._stack(n)} - self._at_address.keys())
            self._numbered[number] = next(filter(None, map(self._at_address.get, stack)), None)
        return self._numbered[number]

    def _stack(self, number: int) -> list[int]:
        returns = runtime().tiler_place(number)[: runtime().tiler_place_length(number)]
        return [at - self._base - 1 for at in returns if 0 < at - self._base < self._size]

    def _look_up(self, addresses: set[int]) -> None:
        try:
            lines = subprocess.run(
                ["addr2line", "--addresses", "--inlines", "--exe", self._path],
                input="\n".join(map(hex, addresses)).encode(),
                capture_output=True,
                check=True,
            ).stdout
        except (OSError, subprocess.CalledProcessError) as error:
            raise BuildError(f"addr2line, which comes with binutils, failed: {error}") from None
        for line in os.fsdecode(lines).splitlines():
            if line.startswith("0x"):
                address = int(line, 16)
                self._at_address[address] = None
            elif not self._at_address[address] and (found := re.match(r"(.*):(\d+)", line)):
                file = os.path.normpath(found[1])
                if not file.startswith(self._not_the_users):
                    self._at_address[address] = Place(file, int(found[2]))


def buffer_name(place: Place | None) -> str:
    """What the source calls the buffer that is made at `place`."""
    if place is None:
        return ""
    text = "".join(linecache.getline(place.file, place.line + more) for more in (0, 1))
    named = re.search(r"InitBuffer\s*\(\s*(?:this->)?([\w.\[\]]+)\s*,", text)
    return named[1] if named else f"{Path(place.file).name}:{place.line}"

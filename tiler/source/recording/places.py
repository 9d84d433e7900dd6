"""Finds the line of the operator's source that a stack of return addresses stands for."""

import linecache
import os
import re
import subprocess
from functools import cached_property
from pathlib import Path

from tiler.io.compiler import BuildError, cache_folder
from tiler.machine.call import Place
from tiler.source.recording.runtime import HEADERS, NONE, runtime

_LINE_ROW = re.compile(r" (\d+) +0x[0-9a-f]+")  # a line's number, and the address of its code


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

    @cached_property
    def code_lines(self) -> int:
        """The lines of the user's files that became code: a measure of its size on a device."""
        places, file = set(), "??"
        for line in self._binutils("readelf", "--debug-dump=decodedline", "--wide"):
            if named := re.fullmatch(r"(?:CU: )?(.*/.*):(?:\[\+\+\])?", line):
                file = os.path.normpath(named[1])
            elif self._is_the_users(file) and (row := _LINE_ROW.search(line)):
                places.add((file, row[1]))
        return len(places)

    def _is_the_users(self, file: str) -> bool:
        # A compiler from conda or a gcc-toolset keeps the standard library outside /usr/include.
        return not file.startswith(self._not_the_users) and "/include/c++/" not in file

    def _binutils(self, program: str, *options: str, text: str = "") -> list[str]:
        command = [program, *options, str(self._path)]
        try:
            done = subprocess.run(
                command,
                input=text.encode(),
                capture_output=True,
                check=True,
                env={**os.environ, "LC_ALL": "C"},  # readelf translates its headings
            )
        except (OSError, subprocess.CalledProcessError) as error:
            raise BuildError(f"{program}, which comes with binutils, failed: {error}") from None
        return os.fsdecode(done.stdout).splitlines()

    def _look_up(self, addresses: set[int]) -> None:
        asked = "\n".join(map(hex, addresses))
        for line in self._binutils("addr2line", "--addresses", "--inlines", "--exe", text=asked):
            if line.startswith("0x"):
                address = int(line, 16)
                self._at_address[address] = None
            elif not self._at_address[address] and (found := re.match(r"(.*):(\d+)", line)):
                file = os.path.normpath(found[1])
                if self._is_the_users(file):
                    self._at_address[address] = Place(file, int(found[2]))


def buffer_name(place: Place | None) -> str:
    """What the source calls the buffer that is made at `place`."""
    if place is None:
        return ""
    text = "".join(linecache.getline(place.file, place.line + more) for more in (0, 1))
    named = re.search(r"InitBuffer\s*\(\s*(?:this->)?([\w.\[\]]+)\s*,", text)
    return named[1] if named else f"{Path(place.file).name}:{place.line}"

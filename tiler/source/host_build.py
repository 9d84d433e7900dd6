"""Builds an operator's host as a library, with what it needs of its neighbours' sources."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tiler.io.compiler import object_file, precompiled_header, shared_library
from tiler.source.folder import Folder, Unit, code_of
from tiler.source.toolkit import INCLUDE, include_line

# Several hosts share a process, so none may share a symbol with another.
_FLAGS = ("-O0", "-g1", "-w", "-fpermissive", "-fno-gnu-unique", "-fno-builtin-printf")
_LINK_FLAGS = ("-Wl,-Bsymbolic", "-ldl")


class HostBuild(NamedTuple):
    """The `library`, and the unit of each file in it."""

    library: Path
    units: dict[Path, Unit]


@cache
def host_flags() -> list[str]:
    return [*_FLAGS, *precompiled_header(include_line(INCLUDE / "host" / "host.h"), _FLAGS)]


@cache
def _runtime() -> list[str]:
    files = [INCLUDE / "host" / name for name in ("driver.cpp", "library.cpp")]
    return [str(object_file("".join(map(include_line, files)), host_flags()))]


def build_host(folder: Folder, op_type: str, architecture: int) -> HostBuild:
    """The toolkit links every operator of a repository together. This takes only what is used."""
    units: dict[Path, Unit] = {}
    objects: list[str] = []

    def add(files: dict[Path, Folder]) -> None:
        fresh = {file: owner.unit(file, "op_host") for file, owner in files.items()}
        commands = [(include_line(file), [*host_flags(), *u.flags]) for file, u in fresh.items()]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            objects.extend(map(str, pool.map(lambda command: object_file(*command), commands)))
        units.update(fresh)

    own = folder.host_files(architecture)
    included = {file for source in own for file in _included_sources(folder, source)}
    add({file: folder for file in own if file not in included})
    wanted = [rf"\b(IMPL_OP\w*|REGISTER_\w+)\s*\(\s*\"?{op_type}(_\d+)?\b"]
    while True:
        shared = _shared_sources(folder, op_type, units, architecture)
        pattern = re.compile("|".join(wanted), re.M)
        add({file: owner for file, owner in shared.items() if pattern.search(code_of(file))})
        library = shared_library("", [*objects, *_runtime(), *_LINK_FLAGS])
        missing = _missing_symbols(library)
        if not (more := sorted(set(map(_definition_of, missing.values())) - set(wanted))):
            break
        wanted += more
    if missing:
        library = shared_library(_stubs(missing), [*objects, *_runtime(), *_LINK_FLAGS])
    return HostBuild(library, units)


def _included_sources(folder: Folder, source: Path) -> list[Path]:
    """The .cpp files that `source` includes, which would otherwise be linked twice."""
    names = re.findall(r'#\s*include\s*"([^"]+\.cpp)"', code_of(source))
    return [Path(os.path.normpath(source.parent / name)) for name in names]


def _shared_sources(
    folder: Folder, op_type: str, units: dict[Path, Unit], architecture: int
) -> dict[Path, Folder]:
    """The host files, not yet built, of the repository and of each folder that is used."""
    read = {file for unit in units.values() for file in unit.code}
    owners = {owner for file in read if (owner := folder.owner_of(file))}
    owners.update(other for owner in {folder, *owners} for other in owner.dependencies())
    files = dict.fromkeys(folder.shared_sources(), folder)
    for owner in sorted(owners, key=lambda owner: owner.path):
        # A copy's neighbours may lead back to the original, whose TilingFunc would replace its own.
        if owner.path == folder.path or op_type not in owner.op_types(architecture):
            files.update(dict.fromkeys(owner.host_files(architecture), owner))
    return {file: owner for file, owner in files.items() if file not in read}


def _missing_symbols(library: Path) -> dict[str, str]:
    """The C++ name of each symbol that nothing defines. The system's own have a version."""

    def listed(*flags: str) -> list[str]:
        command = ["nm", "--undefined-only", "--no-sort", *flags, str(library)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split(
            "\n"
        )

    symbols = [re.fullmatch(r"\s*U ([^@]+)", line) for line in listed()]
    names = listed("--demangle") if any(symbols) else []
    return {s[1]: name.split("U ", 1)[1] for s, name in zip(symbols, names, strict=False) if s}


def _definition_of(name: str) -> str:
    """A pattern for the line that starts the definition of the function or variable `name`."""
    words = re.sub(r"^.* for |[(\[<].*", "", name).split("::")
    if " for " in name:  # a class's table of virtual functions
        return rf"\b{re.escape(words[-1])}::"
    scope = rf"({re.escape(words[-2])}::|[ &*])" if len(words) > 1 else "[ &*]"
    return rf"^(\w[^;(\n]*)?{scope}{re.escape(words[-1])}\s*(\([^;]*\{{|=)"


def _stubs(missing: dict[str, str]) -> str:
    """Hosts refer to code for other chips. It is an error only if it is called."""
    return "namespace tiler_host { void unsupported(const char*); }\n" + "".join(
        f'void missing_{index}() asm("{symbol}");\n'
        f'void missing_{index}() {{ tiler_host::unsupported("{name.partition("(")[0]}"); }}\n'
        for index, (symbol, name) in enumerate(missing.items())
    )

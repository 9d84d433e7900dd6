"""Finds an operator's sources, in a repository such as ops-math or a project made by msopgen."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from tiler.errors import InvalidRequest, unknown
from tiler.source.toolkit import header_flags, include_line, stand_in

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|("(?:[^"\\\n]|\\.)*")', re.S)
_INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">\n]+\.\w+)[">]', re.M)
_NOT_HOST = {"op_api", "config", "tests", "build", "build_out"}
# Where a repository keeps the headers that its operators share: ops-math and ops-nn in the first,
# and vllm-ascend in the other two.
_SHARED_HEADERS = ("common/inc", "common/include", "utils/inc")
# How a file or a folder says that it is for another architecture.
_OTHER_CHIPS = {
    2201: re.compile(r"arch(?!22|32)\d\d|regbase|_simt|_apt\b|ascend950|ascend910_95", re.I),
    3510: re.compile(r"arch(?!35)\d\d|ascend910b", re.I),
}


def code_of(file: Path) -> str:
    """A source's text without its comments, on the same lines."""
    text = file.read_text("utf-8-sig", "replace")
    return _COMMENT_OR_STRING.sub(lambda m: m[1] or " " + "\n" * m[0].count("\n"), text)


def snake_case(op_type: str) -> str:
    """The name that the toolkit gives an operator's kernel: AddV2 is add_v2."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", op_type).lower()


def same_name(a: str, b: str) -> bool:
    return a.replace("_", "").lower() == b.replace("_", "").lower()


class Unit(NamedTuple):
    """A file to compile: the `flags` that find its includes, and the code of each file in it."""

    flags: list[str]
    code: dict[Path, str]


@dataclass(frozen=True)
class Folder:
    """An operator's folder. `root` holds the folders and the common headers that it shares."""

    path: Path
    root: Path

    @classmethod
    def at(cls, given: str | PathLike[str], root: str | PathLike[str] | None = None) -> "Folder":
        path = Path(given).expanduser().resolve()
        if not path.is_dir():
            raise InvalidRequest("folder", f"{given} is not a folder")
        if re.search(r'["\n\\]', str(path)):
            raise InvalidRequest("folder", f"C++ cannot include a file from a path like {given!r}")
        if missing := [part for part in ("op_host", "op_kernel") if not (path / part).is_dir()]:
            raise InvalidRequest("folder", f"{given} has no {' and no '.join(missing)} in it")
        if root is not None and not Path(root).expanduser().is_dir():
            raise InvalidRequest("root", f"{root} is not a folder")
        repositories = (up for up in path.parents if _shared_headers(up))
        return cls(path, Path(root or next(repositories, path.parent)).expanduser().resolve())

    def host_files(self, architecture: int) -> list[Path]:
        return [
            file
            for file, inside in _sources(self.path / "op_host")
            if _NOT_HOST.isdisjoint(inside.parts)
            and not inside.name.startswith("aclnn_")
            and not _OTHER_CHIPS[architecture].search(str(inside).replace(self.path.name, ""))
        ]

    def op_types(self, architecture: int) -> list[str]:
        """The operators that it adds. A project made by msopgen may hold several."""
        code = "".join(map(code_of, self.host_files(architecture)))
        return list(dict.fromkeys(re.findall(r"^\s*OP_ADD\s*\(\s*(\w+)", code, re.M)))

    def op_type(self, architecture: int, name: str | None) -> str:
        """The operator called `name`, or else the folder's own."""
        if not (op_types := self.op_types(architecture)):
            raise InvalidRequest("folder", f"no file in {self.path / 'op_host'} has an OP_ADD")
        named = [op_type for op_type in op_types if same_name(op_type, name or self.path.name)]
        if name is not None and not named:
            raise unknown("name", name, map(snake_case, op_types))
        if not named and len(op_types) > 1:
            names = ", ".join(map(snake_case, op_types))
            raise InvalidRequest(
                "name", f"{self.path} holds several operators; name one of {names}"
            )
        return (named or op_types)[0]

    def kernel_files(self, architecture: int, stem: str) -> list[Path]:
        """The files that may hold a kernel's entry, the likeliest first."""

        def unlikeliness(entry: tuple[Path, Path]) -> tuple[bool, ...]:
            inside = str(entry[1]).replace(self.path.name, "")
            for_this = any(p.search(inside) for a, p in _OTHER_CHIPS.items() if a != architecture)
            for_other = bool(_OTHER_CHIPS[architecture].search(inside))
            return for_other, not for_this, entry[0].stem != stem

        return [file for file, _ in sorted(_sources(self.path / "op_kernel"), key=unlikeliness)]

    def digest(self) -> str:
        """A hash of its sources' contents."""
        files = (
            f for side in ("op_host", "op_kernel") for f in sorted((self.path / side).rglob("*"))
        )
        parts = (sha256(file.read_bytes()).digest() for file in files if file.is_file())
        return sha256(b"".join(parts)).hexdigest()[:32]

    def dependencies(self) -> list["Folder"]:
        """The folders that its CMake files name after DEPENDENCIES."""
        lists = [self.path / "CMakeLists.txt", self.path / "op_host" / "CMakeLists.txt"]
        text = "".join(file.read_text("utf-8", "replace") for file in lists if file.is_file())
        names = " ".join(re.findall(r"DEPENDENCIES((?:\s+[a-z]\w*)+)", text)).split()
        return [found for name in names if (found := self.sibling(name))]

    def shared_sources(self) -> list[Path]:
        """The repository's own C++ files, which define what its shared headers declare."""
        return [file for file, _ in _sources(self.root / "common" / "src" / "tiling_base")]

    def sibling(self, name: str) -> "Folder | None":
        for group in self._groups:
            if any((group / name / part).is_dir() for part in ("op_host", "op_kernel")):
                return Folder(group / name, self.root)
        return None

    def owner_of(self, file: Path) -> "Folder | None":
        """The operator folder whose op_host holds `file`."""
        hosts = (up for up in file.parents if up.name == "op_host" and up.parent.name != "inc")
        return next((Folder(host.parent, self.root) for host in hosts), None)

    def unit(self, file: Path, side: str) -> Unit:
        """Follows the includes of `file`, which belongs to `side`: op_host or op_kernel."""
        places = [file.parent, self.path / side, self.path / "op_kernel", self.path]
        places += [place for top in _shared_headers(self.root) for place in (top, top / side)]
        places = [place for place in dict.fromkeys([*places, self.root]) if place.is_dir()]
        code: dict[Path, str] = {}
        headers: dict[str, str] = {}
        waiting = [file]
        while waiting:
            if (source := waiting.pop()) in code:
                continue
            code[source] = code_of(source)
            for name in _INCLUDE.findall(code[source]):
                if found := _first_file(name, [source.parent, *places]):
                    waiting.append(found)
                elif (text := stand_in(name, side)) is not None:
                    headers[name] = text
                elif found := self._as_installed(name, side):
                    waiting.append(found)
                    headers[name] = include_line(found)
        return Unit([*(f"-I{place}" for place in places), *header_flags(headers)], code)

    def _as_installed(self, name: str, side: str) -> Path | None:
        """Kernels are built side by side, so "../other/x.h" means other/op_kernel/x.h."""
        parts = [part for part in name.split("/") if part != ".."]
        if parts[0] == "inc":
            return _first_file("/".join(parts[1:]), [self.root / "common" / "inc" / side])
        for index, part in enumerate(parts[:-1], 1):
            other = self if part == self.path.name else self.sibling(part)
            rest = "/".join(parts[index:])
            if other and (found := _first_file(rest, [other.path / side, other.path])):
                return found
        depended_on = [other.path / side for other in self.dependencies()]
        shared = _shared_headers(self.root)
        return _first_file(name, depended_on) or _first_file("/".join(parts), shared)

    @cached_property
    def _groups(self) -> list[Path]:
        """The folders that hold operators, the nearest first."""
        if not (self.root / "common").is_dir():
            return [self.path.parent, self.root]
        return [self.path.parent, *sorted(self.root.glob("*/")), *sorted(self.root.glob("exp*/*/"))]


def _shared_headers(root: Path) -> list[Path]:
    return [root / name for name in _SHARED_HEADERS if (root / name).is_dir()]


def _sources(folder: Path) -> Iterator[tuple[Path, Path]]:
    """Each C++ source below `folder`, and its path from there."""
    for file in sorted(folder.rglob("*")):
        if file.suffix in (".cpp", ".cc") and file.is_file():
            yield file, file.relative_to(folder)


def _first_file(name: str, places: list[Path]) -> Path | None:
    found = (Path(os.path.normpath(place / name)) for place in places)
    return next((file for file in found if file.is_file()), None)

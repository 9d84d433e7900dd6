"""A kernel's quick search as machine code, called from Python."""

import ctypes
import json
import struct
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple

from tiler.answer import Search, Tiling
from tiler.emit.library import library_of
from tiler.emit.pattern import Pattern
from tiler.errors import InvalidRequest, unknown
from tiler.io.profile import with_profile
from tiler.request import KEYS, Request
from tiler.solver import solve_request
from tiler.solver.building import build, task_of
from tiler.solver.opt_in import with_offer

_BY_COMPILED = Search("compiled", "best_of_grid")
_new_tuple = tuple.__new__  # a third of the time that a NamedTuple's own constructor takes


class Tiled(NamedTuple):
    """What a launch needs, under the names that a `Tiling` has for them."""

    block_dim: int
    tiling_key: int
    workspace_bytes: int
    schedule_mode: int
    data: bytes


class CompiledKernel:
    """Call it with the sizes in `names`, by place or by name, from any thread.

    Where the compiled search finds nothing, `tiler.solve` answers, or says why there is no tiling.
    """

    __slots__ = ("_branches", "_pack", "_pattern", "_search", "_tile", "_unpack", "_words", "names")

    def __init__(self, pattern: Pattern) -> None:
        self._pattern = pattern
        self.names = tuple(pattern.names)
        # A call is shorter than handing the GIL over would be, so it holds on to it.
        library = ctypes.PyDLL(str(library_of(pattern)))
        library.tiler_about.restype = ctypes.c_char_p
        about = json.loads(library.tiler_about())
        self._tile, self._search = library.tiler_tile, library.tiler_search
        self._branches = about["branches"]
        result = struct.Struct(f"<4Q{about['data_bytes']}s")
        choices = max(len(names) for _, names in self._branches)
        self._words = ctypes.c_int64 * max(result.size // 8 + 1, choices + 3, len(self.names))
        self._pack, self._unpack = (
            struct.Struct(f"<{len(self.names)}q").pack_into,
            result.unpack_from,
        )

    def __call__(self, /, *sizes: int, **named: int) -> Tiled:
        if named:
            sizes = self._in_order(sizes, named)
        words = self._words()
        try:
            self._pack(words, 0, *sizes)
        except (struct.error, TypeError):
            pass  # the library names the fault
        else:
            if self._tile(words):
                return _new_tuple(Tiled, self._unpack(words))
        tiling = solve_request(self._pattern.at(sizes))
        return Tiled(*(getattr(tiling, name) for name in Tiled._fields))

    def tiling(self, /, *sizes: int, **named: int) -> Tiling:
        """The same answer in full, with its fields, cost and notes. That takes far longer."""
        sizes = self._in_order(sizes, named) if named else sizes
        request = self._pattern.at(sizes)
        return self.search(request, [int(size) for size in sizes]) or solve_request(request)

    def _in_order(self, sizes: tuple[int, ...], named: Mapping[str, int]) -> tuple[int, ...]:
        rest = self.names[len(sizes) :]
        if named.keys() != set(rest):
            raise InvalidRequest("shape", f"give each of {', '.join(self.names)} once")
        return (*sizes, *(named[name] for name in rest))

    def search(self, request: Request, sizes: Sequence[int]) -> Tiling | None:
        """What the compiled search finds, if anything, for the pattern's `request` at `sizes`."""
        task, words = task_of(request), self._words()
        self._pack(words, 0, *sizes)
        self._search(words)
        cycles, branch, *values = words[:]
        if branch < 0:
            return None
        taken, names = self._branches[branch]
        choices = taken | dict(zip(names, values, strict=False))
        return with_offer(build(request, task, choices, _BY_COMPILED, cycles), cycles)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledKernel, (self._pattern,)

    def __repr__(self) -> str:
        return f"CompiledKernel({self._pattern.to_dict()})"


def compile_kernel(
    kernel: str | None = None,
    soc: str | None = None,
    shape: Sequence[int | str] | None = None,
    dtype: object = None,
    attrs: Mapping[str, Any] | None = None,
    *,
    profile: str | PathLike[str] | None = None,
    **keys: Any,
) -> CompiledKernel:
    """A function that tiles a kernel in microseconds, for any value of its dynamic sizes.

    It needs a C++ compiler, and raises a TilerError if there is none.

    Args:
        kernel: Its name; see `tiler kernels`.
        soc: The chip, such as "Ascend910B2".
        shape: With a name for each dynamic size, as in `["M", "N", 4096]`.
        dtype: Of the first input.
        attrs: The kernel's own. A shape may hold names too.
        profile: A file of calibrated constants.
        **keys: A request's other keys, such as `max_cores`, `max_ub_bytes` and `pin`.
    """
    if isinstance(kernel, Mapping):
        raise InvalidRequest("kernel", "is a name; pass a request's keys as compile(**request)")
    for key in keys.keys() - KEYS:
        raise unknown("request", key, (*KEYS, "profile"))
    required = {"kernel": kernel, "soc": soc, "shape": shape, "dtype": dtype}
    pattern = Pattern.parse({**required, "attrs": attrs, **keys})
    if profile is not None:
        pattern = pattern._replace(request=with_profile(pattern.request, profile))
    return CompiledKernel(pattern)

"""An operator in C++, built and ready to tile and to run."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cost_models.socs import Soc
from tiler.errors import InvalidRequest, unknown
from tiler.io.compiler import BuildError
from tiler.kernels.registry import find_soc
from tiler.machine.launch import Launch
from tiler.modelling.dtypes import DType
from tiler.modelling.structs import Struct
from tiler.source.case import Case, Tensor
from tiler.source.definition import Port, read_definition
from tiler.source.folder import Folder, code_of, snake_case
from tiler.source.guessing import MAX_TRIES, Guesser
from tiler.source.host import Host, Refused, Tiled
from tiler.source.host_build import build_host
from tiler.source.kernel_unit import Entry, find_entry, macro_struct_of, unit_text
from tiler.source.recording import Argument, Kernel, Run, build_kernel
from tiler.source.requests import MAX_VALUES, parse_given
from tiler.source.toolkit import RUNNABLE


class Registration(NamedTuple):
    """Where the TilingFunc is registered. `compile_info` is the type that TilingParse fills."""

    file: Path
    line: int
    function: str
    compile_info: str


class Operator:
    """The operator in `folder`, for the chip `soc`.

    `name` picks one where a project holds several. `root` is the repository whose shared sources
    the folder uses, if it does not lie there. The operator's code is loaded into this process, so
    make one inside an `isolation.Worker`.
    """

    def __init__(
        self,
        folder: str | PathLike[str],
        soc: Soc | str,
        name: str | None = None,
        root: str | PathLike[str] | None = None,
    ) -> None:
        self.soc = soc if isinstance(soc, Soc) else find_soc(soc)
        self.sources = Folder.at(folder, root)
        self.folder = self.sources.path
        self.op_type = self.sources.op_type(self.soc.architecture, name)
        self.name = snake_case(self.op_type)
        with _explained():
            self._build = build_host(self.sources, self.op_type, self.soc.architecture)
        self._host = Host(self._build.library, self.soc)
        self._functions = self._host.notes.get("functions", {}).get(self.op_type, {})
        notes = self._host.notes.get("definitions", {}).get(self.op_type, {})
        self.definition = read_definition(self.op_type, notes, self._functions, self.soc)
        if not self._functions.get("tiling"):
            problem = f"no file in {self.folder / 'op_host'} registers a TilingFunc"
            raise InvalidRequest("folder", f"{problem} for {self.op_type} on {self.soc.name}")
        self._guesser = Guesser(self.definition, self._host)
        self._kernels: dict[tuple[int, int], Kernel] = {}
        self._structs: dict[tuple[str, int], Struct] = {}

    @property
    def dtypes(self) -> list[DType]:
        """Of the first input, as the OpDef lists them."""
        listed = [self.definition.leading.dtypes[row] for row in self.definition.combinations()]
        return list(dict.fromkeys(RUNNABLE[name] for name in listed if name in RUNNABLE))

    @cached_property
    def entry(self) -> Entry:
        return find_entry(self.sources, self.definition, self.soc)

    @cached_property
    def registration(self) -> Registration:
        file, line = Path(self._functions["file"]), self._functions["line"]
        from_there = code_of(file).split("\n", line - 1)[-1]
        statement = from_there.partition(";")[0]
        named = re.search(r"\.\s*(?:Set)?Tiling\s*\((\s*&?([\w:]+(<[^()]*>)?)\s*[,)])?", statement)
        parsed = re.search(r"\.\s*TilingParse\s*<\s*([\w:]+)\s*>", statement)
        return Registration(file, line, (named and named[2]) or "", parsed[1] if parsed else "")

    @property
    def host_files(self) -> list[Path]:
        """Those in its folder that were compiled."""
        return [file for file in self._build.units if self.folder in file.resolve().parents]

    @property
    def host_headers(self) -> list[Path]:
        """Those in its folder that `host_files` include."""
        read = {file for unit in self._build.units.values() for file in unit.code}
        return sorted(f for f in read - set(self.host_files) if self.folder in f.resolve().parents)

    @property
    def source_digest(self) -> str:
        return self.sources.digest()

    def case(self, **request: Any) -> Case:
        """The likeliest case with the given `shape`, `dtype`, `attrs`, `inputs` and `outputs`."""
        return self.parse(request)

    def parse(self, request: Mapping[str, Any]) -> Case:
        refusals = []
        for combination in self.combinations(request):
            try:
                return next(self.guesses(request, combination))
            except Refused as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def combinations(self, request: Mapping[str, Any]) -> list[int]:
        """The indices of the OpDef's combinations of dtypes that agree with `request`."""
        return parse_given(self.definition, request).combinations

    def guesses(
        self, request: Mapping[str, Any], combination: int, tries: int = MAX_TRIES
    ) -> Iterator[Case]:
        """The cases that complete `request` and that the host takes. Raises Refused if none do."""
        return self._guesser.cases(parse_given(self.definition, request), combination, tries)

    def resized(self, case: Case, size: int, axis: int = 0) -> Case:
        """`case` with another `size` on an `axis` of its first input. Other tensors follow."""
        return self._guesser.resized(case, axis, size)

    def with_inferred_outputs(self, case: Case) -> Case:
        """`case` with the shapes that InferShape gives its outputs, whatever they were."""
        return self._guesser.with_inferred_outputs(case)

    def tile(self, case: Case, cores: int | None = None, ub_bytes: int | None = None) -> Tiled:
        """The operator's own tiling, on a chip that reports `cores` and `ub_bytes` if given."""
        return self._host.tile(case, cores, ub_bytes)

    def compile_info(self, case: Case, cores: int, ub_bytes: int) -> bytes:
        """What its TilingParse keeps of a chip that reports `cores` and `ub_bytes`."""
        return self._host.compile_info(case, cores, ub_bytes)

    def struct(self, case: Case, launch: Launch) -> Struct:
        """The layout of `launch.data`. Where the source does not tell, it is an array of words."""
        from tiler.source import structs  # its reader of debugging data is slow to import

        macro = macro_struct_of(self._host.notes, self.op_type, launch.tiling_key)
        name, size = macro or self._plain_struct_name(case), len(launch.data)
        if (name, size) not in self._structs:
            units = list(self._build.units.values())
            found = (
                structs.macro_struct(self._host.notes["structs"], macro)
                if macro
                else structs.plain_struct(name, units)
            )
            self._structs[name, size] = (
                found if found and found.size == size else structs.words(size)
            )
        return self._structs[name, size]

    def kernel(self, combination: int, key: int) -> Kernel:
        """Built for one combination of dtypes and one tiling key."""
        if (combination, key) not in self._kernels:
            text = unit_text(self.entry, self.definition, self._host.notes, combination, key)
            with _explained():
                kernel = build_kernel(text, self.entry.unit.flags, self.soc)
            self._kernels[combination, key] = kernel
        return self._kernels[combination, key]

    def run(
        self,
        case: Case,
        launch: Launch | Tiled,
        values: bool | Mapping[str, Any] = False,
        **options: Any,
    ) -> Run:
        """Runs the kernel. `values` is whether to compute, or else the inputs to compute on.

        Pass the whole `Tiled` for a host that has the runtime clear its outputs. `options` are
        those of `Kernel.run`.
        """
        tiled = launch if isinstance(launch, Tiled) else Tiled(launch, 0)
        arguments = self.arguments(case, values, tiled.clears_outputs)
        kernel = self.kernel(case.combination, tiled.launch.tiling_key)
        return kernel.run(tiled.launch, arguments, values=values is not False, **options)

    def arguments(
        self, case: Case, values: bool | Mapping[str, Any], cleared: bool = False
    ) -> list[Argument | list[Argument] | None]:
        """What the kernel's entry takes, up to its workspace."""
        given = values if isinstance(values, Mapping) else {}
        inputs, outputs = self.definition.inputs, self.definition.outputs
        for name in given.keys() - {port.name for port in inputs}:
            raise unknown("inputs", name, [port.name for port in inputs])
        in_place = {port.name for port in outputs}
        made: dict[str, list[Argument]] = {}
        for port, tensors in zip(inputs, case.inputs, strict=True):
            arrays = given.get(port.name) if port.kind == "dynamic" else [given.get(port.name)]
            made[port.name] = [
                Argument(
                    _name(port, index),
                    tensor.shape,
                    tensor.dtype,
                    _values(port, tensor, arrays[index] if arrays else None, values is not False),
                    output=port.name in in_place,
                    inplace=port.name in in_place,
                )
                for index, tensor in enumerate(tensors)
            ]
        for port, tensors in zip(outputs, case.outputs, strict=True):
            initial = (
                0 if port.initial is None and (cleared or port.computed_shape) else port.initial
            )
            fresh = [
                Argument(_name(port, index), t.shape, t.dtype, output=True, initial=initial)
                for index, t in enumerate(tensors)
            ]
            made.setdefault(port.name, fresh)
        arguments = [
            made[port.name] if port.kind == "dynamic" else next(iter(made[port.name]), None)
            for port in self.definition.ports
        ]
        # An operator that decides its outputs' shapes writes them to a tensor of their own.
        shapes = Argument(
            "shapes", (9 * len(outputs),), RUNNABLE["DT_UINT64"], output=True, initial=0
        )
        spare = self.entry.parameters - 2 - len(arguments)
        if spare not in (0, 1):
            raise InvalidRequest(
                "folder",
                f"{self.entry.file}: {self.entry.name} has {self.entry.parameters} parameters, but "
                f"the OpDef's {len(arguments)} tensors, a workspace and a tiling are passed",
            )
        return [*arguments, *[shapes] * spare]

    def _plain_struct_name(self, case: Case) -> str:
        code = "".join(self.entry.unit.code.values())
        registered = re.search(r"REGISTER_TILING_DEFAULT\s*\(\s*([\w:]+)", code)
        return self.tile(case).struct_name or (registered[1] if registered else "TilingData")


@lru_cache(maxsize=64)
def open_operator(
    folder: str, soc: str, name: str | None = None, root: str | None = None
) -> Operator:
    """An `Operator` that is built once in a `Worker`, however many calls use it."""
    return Operator(folder, soc, name, root)


@contextmanager
def _explained() -> Iterator[None]:
    """A name that g++ does not know may be the user's slip, or a call that our headers lack."""
    try:
        yield
    except BuildError as error:
        if re.search("not (been )?declared|not a member|no member|not name a type", str(error)):
            message = f"{error}. If that is a name of the toolkit, tiler does not support it"
            raise BuildError(message, error.output) from None
        raise


def _name(port: Port, index: int) -> str:
    return f"{port.name}[{index}]" if port.kind == "dynamic" else port.name


def _values(
    port: Port, tensor: Tensor, given: ArrayLike | None, computes: bool
) -> NDArray[Any] | None:
    if given is None:
        return tensor.array() if computes or tensor.elements <= MAX_VALUES else None
    array = np.asarray(given).astype(tensor.dtype.numpy).ravel()
    if array.size != tensor.elements:
        raise InvalidRequest(
            "inputs", f"{port.name} has {array.size} elements, not {tensor.elements}"
        )
    return array

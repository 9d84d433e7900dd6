"""Makes an operator's source the replay of a Python model, so that checks run the real kernel."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple, TypeVar

from numpy.typing import ArrayLike, NDArray

from cost_models.socs import SOCS, Soc
from cost_models.trace import Trace
from tiler.errors import Infeasible, InvalidRequest, ModelError, TilerError
from tiler.kernels.kernel import Kernel, OwnRun
from tiler.kernels.registry import find_kernel, kernel_names
from tiler.kernels.replaying import Replay
from tiler.machine import Fault, Machine
from tiler.machine.faults import Finding, Verdict
from tiler.machine.launch import Launch
from tiler.modelling.dtypes import DType
from tiler.modelling.values import Shape
from tiler.source.case import Case
from tiler.source.definition import Definition
from tiler.source.folder import Folder, same_name
from tiler.source.host import Refused, Tiled
from tiler.source.isolation import Worker
from tiler.source.judging import MAX_COMPUTED_BYTES
from tiler.source.operator import Operator, open_operator
from tiler.source.recording import Argument, Run
from tiler.source.reference import difference

T = TypeVar("T")

_SECONDS = 30.0
# Twice with the tiling that is checked, and once with the operator's own.
_RUNS_OF_A_FULL_CHECK = 3
# Faults of the kernel's flags. They do not change the values that a run on the CPU computes.
_OF_SYNCHRONISATION = {"missing_sync", "flag_unbalanced"}
_ATTR_TYPES = {"integer": "Int", "float": "Float", "boolean": "Bool", "option": "String"}
_ATTR_TYPES |= {"values": "ListInt", "shape": "ListInt"}


class NotRunnable(InvalidRequest):
    """The operator's source could not be built or run, which says nothing of the tiling."""


class Asked(NamedTuple):
    """A kernel's request on its way to the child. `operator` is what `open_operator` takes.

    `tensors` has what attrs say of other tensors, by side, index and the attr's kind. With the
    side "Attr", it has the operator's attrs that the kernel knows by their index.
    """

    operator: tuple[str, str, str, str]
    shape: Shape
    dtype: DType
    attrs: tuple[tuple[str, Any], ...]
    tensors: tuple[tuple[tuple[str, int, str], Any], ...]
    indexed: tuple[tuple[str, int, str], ...] = ()  # the name, index and kind of the latter

    def require_indices(self, definition: Definition) -> None:
        """Only the OpDef can show that an `index=` means another attr: a context has no names."""
        names = [attr.name for attr in definition.attrs]
        for name, index, kind in self.indexed:
            if name in names and (right := names.index(name)) != index:
                raise ModelError(f"{name} has index={index}, but is the OpDef's attr {right}")
            for attr in definition.attrs[index : index + 1]:
                if attr.type != (wanted := _ATTR_TYPES[kind]):
                    found = f"where the OpDef has the {attr.type} {attr.name}"
                    raise ModelError(f"{name} is read as {wanted} at index={index}, {found}")

    def request(self, definition: Definition) -> dict[str, Any]:
        """The operator's request. A model's attr sets the attr, or the input's values, by name."""
        self.require_indices(definition)
        attrs = {name: value for name, value in self.attrs if value is not None}
        sides = {"Input": definition.inputs, "Output": definition.outputs}
        given: dict[str, Any] = {
            "attrs": {a.name: attrs[a.name] for a in definition.attrs if a.name in attrs},
            "inputs": {p.name: {"value": attrs[p.name]} for p in sides["Input"] if p.name in attrs},
            "outputs": {},
        }
        for (side, index, part), value in self.tensors:
            if side == "Attr":
                given["attrs"] |= {attr.name: value for attr in definition.attrs[index : index + 1]}
            elif value is not None and index < len(sides[side]):
                ports, name = given[f"{side.lower()}s"], sides[side][index].name
                if value is False:
                    ports[name] = None
                elif (spec := ports.setdefault(name, {})) is not None and value is not True:
                    spec[part if part in ("shape", "dtype") else "value"] = value
        return {"shape": self.shape, "dtype": self.dtype, **given}


def with_source_as_replay(folder: Folder) -> Kernel[Any] | None:
    """The model that has the name of an operator in `folder`, if there is one."""
    architectures = dict.fromkeys(soc.architecture for soc in SOCS.values())
    op_types = list(dict.fromkeys(name for a in architectures for name in folder.op_types(a)))
    for op_type in op_types:
        names = [op_type] if len(op_types) > 1 else [op_type, folder.path.name]
        for kernel in kernel_names():
            if any(same_name(kernel, name) for name in names):
                if (model := find_kernel(kernel)).by_simulation:
                    return None  # it is an earlier load of a folder, and no model
                digest = model.source_digest + folder.digest()
                return replace(model, replay=SourceReplay(folder, op_type), source_digest=digest)
    return None


class _Ran(NamedTuple):
    verdict: Verdict
    trace: Trace | None
    inputs: list[Argument]
    outputs: list[Argument]
    values: dict[str, NDArray[Any]]


class SourceReplay(OwnRun):
    """Runs the source in a child process, which stays for the next check."""

    quick_elements = 1 << 26

    def __init__(self, folder: Folder, op_type: str) -> None:
        self.folder, self.root, self.op_type = str(folder.path), str(folder.root), op_type
        self._worker = Worker()

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        """In the child."""
        try:
            return self._worker.call(function, *arguments)
        except (InvalidRequest, Infeasible, ModelError):
            raise
        except TilerError as error:
            raise NotRunnable("operator", str(error)) from None

    def asked(
        self,
        kernel: Kernel[Any],
        soc: Soc,
        shape: Shape,
        dtype: DType,
        attrs: tuple[tuple[str, Any], ...],
    ) -> Asked:
        declared = [(kernel.attrs[name], value) for name, value in attrs]
        tensors = tuple(((*a.place, a.kind), value) for a, value in declared if a.place)
        operator = self.folder, soc.name, self.op_type, self.root
        indexed = [(n, a.index, a.kind) for n, a in kernel.attrs.items() if a.index is not None]
        return Asked(operator, shape, dtype, attrs, tensors, tuple(indexed))

    def require_launch(self, replay: Replay) -> None:
        replay.read_fields()

    def run(
        self, replay: Replay, inputs: Mapping[str, ArrayLike] | None
    ) -> tuple[Machine, Verdict]:
        machine = Machine(replay.soc, replay.launch, replay.schedule_mode)
        machine.unjudged.clear()
        try:
            self.require_launch(replay)
        except Fault as fault:
            return machine, Verdict("bounds", (Finding(fault.kind, fault.detail),))
        asked = self.asked(replay.kernel, replay.soc, replay.shape, replay.dtype, replay.attrs)
        ran = self.call(_run, asked, replay.soc, replay.launch, inputs)
        for tensor in ran.inputs:
            machine.input(tensor.name, prod(tensor.shape), tensor.dtype)
        for tensor in ran.outputs:
            output = machine.output(tensor.name, prod(tensor.shape), tensor.dtype, list)
            if tensor.name in ran.values:
                output.allocate()
                output.values[:] = ran.values[tensor.name].ravel()
        machine.effort *= _RUNS_OF_A_FULL_CHECK
        machine.trace = ran.trace or Trace(replay.launch.block_dim)
        used, most = allocated_ub(machine.trace), replay.max_ub_bytes
        if most and used > most and ran.verdict.ok:
            over = Finding("ub_overflow", f"the buffers take {used} B of UB, of {most} B allowed")
            return machine, ran.verdict._replace(faults=(over,))
        return machine, ran.verdict


def allocated_ub(trace: Trace | None) -> int:
    """The most bytes of UB that a core's buffers take."""
    buffers = (each for core in (trace.cores if trace else ()) for each in core.buffers)
    return max((b.offset + b.depth * b.size for b in buffers if b.memory == "UB"), default=0)


def _run(asked: Asked, soc: Soc, launch: Launch, inputs: Mapping[str, ArrayLike] | None) -> _Ran:
    operator = open_operator(*asked.operator)
    case, own = case_of(operator, asked)
    tiled = own._replace(launch=launch) if own else Tiled(launch, 0)
    run = operator.run(case, tiled, False if inputs is None else inputs, seconds=_SECONDS)
    if not run.followed and case.bytes <= MAX_COMPUTED_BYTES:
        run = operator.run(case, tiled, True, seconds=_SECONDS)
    level, faults, notes = run.verdict
    if own and faults and {fault.kind for fault in faults} <= _OF_SYNCHRONISATION:
        faults, shared = _new_and_shared(faults, operator.run(case, own, seconds=_SECONDS))
        notes += shared
    if (
        own
        and own.launch.tiling_key == launch.tiling_key
        and len(own.launch.data) > len(launch.data)
    ):
        detail = f"data has {len(launch.data)} B and the operator's struct {len(own.launch.data)}"
        faults = (Finding("tiling_size", detail),)
    if own and level == "full" and not faults and not inputs:
        faults = _differences(run, operator.run(case, own, True, seconds=_SECONDS, twice=False))
    arguments = [
        a
        for given in operator.arguments(case, False)
        if given
        for a in (given if isinstance(given, list) else [given])
    ]
    return _Ran(
        Verdict(level, faults, (*run.warnings, *notes)),
        run.stream and run.stream.trace(soc),
        [a for a in dict.fromkeys(arguments) if a.is_input and a.values is None],
        [a for a in dict.fromkeys(arguments) if a.output],
        run.outputs if inputs else {},
    )


def case_of(operator: Operator, asked: Asked) -> tuple[Case, Tiled | None]:
    """The case for a request, and the operator's own tiling of it unless its host refuses."""
    try:
        case = operator.parse(asked.request(operator.definition))
    except Refused as refusal:
        if refusal.case is None:
            raise
        return refusal.case, None
    with suppress(Refused):
        return case, operator.tile(case)
    return case, None


def _new_and_shared(
    faults: tuple[Finding, ...], own: Run
) -> tuple[tuple[Finding, ...], tuple[Finding, ...]]:
    """A tiling is not to blame for a fault that the operator's own has at the same line."""
    theirs = {(fault.kind, fault.file, fault.line) for fault in own.verdict.faults}
    new = tuple(f for f in faults if (f.kind, f.file, f.line) not in theirs)
    also = "; the operator's own tiling has this fault too"
    return new, tuple(f._replace(detail=f.detail + also) for f in faults if f not in new)


def _differences(run: Run, own: Run) -> tuple[Finding, ...]:
    """A tiling can go wrong within bounds too, so its outputs must match the operator's own."""
    if not own.verdict.ok:
        return ()
    details = (
        difference(name, got, own.outputs[name], "the operator's own tiling")
        for name, got in run.outputs.items()
    )
    return tuple(Finding("wrong_output", detail) for detail in details if detail)

"""Makes an operator's source the replay of a Python model, so that checks run the real kernel."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from math import prod
from os import PathLike
from typing import Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from cost_models.socs import SOCS
from cost_models.trace import Trace
from tiler.errors import InvalidRequest, TilerError
from tiler.io.compiler import find_compiler
from tiler.kernels.kernel import Kernel, OwnRun
from tiler.kernels.registry import find_kernel, kernel_names, substitute
from tiler.kernels.replaying import Replay
from tiler.machine import Fault, Machine
from tiler.machine.faults import Finding, Verdict
from tiler.machine.launch import Launch
from tiler.source.case import Case
from tiler.source.folder import Folder, same_name, snake_case
from tiler.source.host import Refused, Tiled
from tiler.source.isolation import Worker
from tiler.source.judging import MAX_COMPUTED_BYTES
from tiler.source.operator import Operator, open_operator
from tiler.source.recording import Argument, Run
from tiler.source.reference import difference

_SECONDS = 30.0
# Twice with the tiling that is checked, and once with the operator's own.
_RUNS_OF_A_FULL_CHECK = 3


class NotRunnable(InvalidRequest):
    """The operator's source could not be built or run, which says nothing of the tiling."""


def model_of(folder: Folder) -> tuple[Kernel[Any], str] | None:
    """The kernel that has the name of an operator in `folder`, and that operator's type."""
    architectures = dict.fromkeys(soc.architecture for soc in SOCS.values())
    op_types = list(dict.fromkeys(name for a in architectures for name in folder.op_types(a)))
    for op_type in op_types:
        names = [op_type] if len(op_types) > 1 else [op_type, folder.path.name]
        for kernel in kernel_names():
            if any(same_name(kernel, name) for name in names):
                return find_kernel(kernel), op_type
    return None


def load_operator(path: str | PathLike[str]) -> Kernel[Any]:
    """Makes the operator in the folder `path` the replay of the loaded model of the same name."""
    folder = Folder.at(path)
    find_compiler()
    if (found := model_of(folder)) is None:
        name = snake_case(folder.op_type(next(iter(SOCS.values())).architecture, None))
        raise InvalidRequest("operator", f"no kernel is named {name}; add its --kernel-file")
    model, op_type = found
    digest = model.source_digest + folder.digest()
    kernel = replace(model, replay=SourceReplay(folder, op_type), source_digest=digest)
    substitute(kernel)
    return kernel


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
        self._where = str(folder.path), op_type
        self._worker = Worker()

    def run(
        self, replay: Replay, inputs: Mapping[str, ArrayLike] | None
    ) -> tuple[Machine, Verdict]:
        machine = Machine(replay.soc, replay.launch, replay.schedule_mode)
        machine.unjudged.clear()
        try:
            replay.read_fields()
        except Fault as fault:
            return machine, Verdict("bounds", (Finding(fault.kind, fault.detail),))
        request = {"shape": replay.shape, "dtype": replay.dtype}
        shapes = {
            a.tensor: v for name, v in replay.attrs if (a := replay.kernel.attrs[name]).tensor
        }
        try:
            ran = self._worker.call(
                _run,
                *self._where,
                replay.soc.name,
                request,
                dict(replay.attrs),
                shapes,
                replay.launch,
                inputs,
            )
        except InvalidRequest:
            raise
        except TilerError as error:
            raise NotRunnable("operator", str(error)) from None
        for tensor in ran.inputs:
            machine.input(tensor.name, prod(tensor.shape), tensor.dtype)
        for tensor in ran.outputs:
            output = machine.output(tensor.name, prod(tensor.shape), tensor.dtype, list)
            if tensor.name in ran.values:
                output.allocate()
                output.values[:] = ran.values[tensor.name].ravel()
        machine.effort *= _RUNS_OF_A_FULL_CHECK
        machine.trace = ran.trace or Trace(replay.launch.block_dim)
        return machine, ran.verdict


def _run(
    folder: str,
    op_type: str,
    soc: str,
    request: dict[str, Any],
    attrs: dict[str, Any],
    shapes: dict[tuple[str, int], Any],
    launch: Launch,
    inputs: Mapping[str, ArrayLike] | None,
) -> _Ran:
    operator = open_operator(folder, soc, op_type)
    case, own = _case(operator, request, attrs, shapes)
    tiled = own._replace(launch=launch) if own else Tiled(launch, 0)
    run = operator.run(case, tiled, False if inputs is None else inputs, seconds=_SECONDS)
    if not run.followed and case.bytes <= MAX_COMPUTED_BYTES:
        run = operator.run(case, tiled, True, seconds=_SECONDS)
    level, faults, notes = run.verdict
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
        run.trace,
        [a for a in dict.fromkeys(arguments) if a.is_input and a.values is None],
        [a for a in dict.fromkeys(arguments) if a.output],
        run.outputs if inputs else {},
    )


def _case(
    operator: Operator,
    request: dict[str, Any],
    attrs: dict[str, Any],
    shapes: dict[tuple[str, int], Any],
) -> tuple[Case, Tiled | None]:
    """The model's request as the operator's, and its own tiling if its host has one.

    An attr of the model gives the attr of that name, or the values of the input of that name.
    """
    definition = operator.definition
    sides = {"Input": definition.inputs, "Output": definition.outputs}
    given: dict[str, Any] = {
        "attrs": {a.name: attrs[a.name] for a in definition.attrs if attrs.get(a.name) is not None},
        "inputs": {
            p.name: {"value": attrs[p.name]}
            for p in definition.inputs
            if attrs.get(p.name) is not None
        },
        "outputs": {},
    }
    for (side, index), shape in shapes.items():
        if shape is not None and index < len(sides[side]):
            given[f"{side.lower()}s"][sides[side][index].name] = {"shape": shape}
    try:
        case = operator.parse(request | given)
    except Refused as refusal:
        if refusal.case is None:
            raise
        return refusal.case, None
    with suppress(Refused):
        return case, operator.tile(case)
    return case, None


def _differences(run: Run, own: Run) -> tuple[Finding, ...]:
    """A tiling can go wrong within bounds too, so its outputs must match the operator's own."""
    if not own.verdict.ok:
        return ()
    details = (
        difference(name, got, own.outputs[name], "the operator's own tiling")
        for name, got in run.outputs.items()
    )
    return tuple(Finding("wrong_output", detail) for detail in details if detail)

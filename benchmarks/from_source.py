"""Runs operators from their source, and holds their simulated times to a device's.

python -m benchmarks.from_source TIMINGS.csv FOLDER... [--fit]
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.devices.operator_prediction import as_found
from benchmarks.devices.operators import Call, Tensor, read_calls
from cost_models.fitting import fit, with_constants
from tiler.errors import InvalidRequest, TilerError
from tiler.source.definition import Port
from tiler.source.folder import Folder
from tiler.source.operator import Operator, open_operator
from tiler.source.recording.stream import Stream

MAX_MEDIAN_ERROR = 0.15
# The constants that only a recorded kernel meets, and where their fit starts.
STARTS = {"call_issue_cycles": 30.0, "scalar_wait_cycles": 50.0, "code_line_cycles": 1.0}
_SECONDS = 60.0


class Recorded(NamedTuple):
    call: Call
    tiling_key: int
    stream: Stream

    def time_us(self, constants: dict[str, float]) -> float:
        soc = with_constants(self.call.soc, constants) if constants else self.call.soc
        return self.stream.time_us(as_found(self.call, soc))


def record(folder: Path, calls: Sequence[Call]) -> Iterator[Recorded]:
    """A launch for each call of the folder's operator, with the operator's own tiling."""
    sources = Folder.at(folder, None)
    own = [c for c in calls if c.operator == sources.op_type(c.soc.architecture, None)]
    if not own:
        raise InvalidRequest("folder", f"no timing is of the operator in {folder}")
    for call in own:
        operator = open_operator(str(folder), call.soc.name)
        case = operator.parse(_request(operator, call))
        tiled = operator.tile(case)
        run = operator.run(case, tiled, seconds=_SECONDS)
        if run.stream is None:
            raise InvalidRequest("folder", f"{folder} did not reach its end at {case}")
        yield Recorded(call, tiled.launch.tiling_key, run.stream)


def _request(operator: Operator, call: Call) -> dict[str, Any]:
    inputs = _by_port(operator.definition.inputs, call.inputs)
    absent = {port.name: None for port in operator.definition.inputs if port.kind == "optional"}
    outputs = _by_port(operator.definition.outputs, call.outputs)
    return {"attrs": call.attrs, "inputs": absent | inputs, "outputs": outputs}


def _by_port(ports: Sequence[Port], tensors: Sequence[Tensor]) -> dict[str, Any]:
    """A row lists tensors in the OpDef's order. Lists are equally long; an empty one is absent."""
    specs = [{"shape": t.shape, "dtype": t.dtype.name} if t.elements else None for t in tensors]
    lists = sum(port.kind == "dynamic" for port in ports)
    length = (len(specs) - len(ports) + lists) // max(lists, 1)
    given: dict[str, Any] = {}
    for port in ports:
        if specs and port.kind == "dynamic":
            given[port.name], specs = specs[:length], specs[length:]
        elif specs:
            given[port.name], *specs = specs
    return given


def fitted(rows: Sequence[Recorded]) -> dict[str, float]:
    if len({row.call.soc.architecture for row in rows}) > 1:
        raise InvalidRequest("timings", "a fit is for one architecture")
    measured = [row.call.task_us for row in rows]
    found = fit(lambda values: [row.time_us(values) for row in rows], measured, STARTS, spread=1)
    return {name: float(f"{value:.3g}") for name, value in found.items()}


def report(rows: Sequence[Recorded], constants: dict[str, float]) -> bool:
    """Whether each operator meets the target in each data set."""
    errors: dict[tuple[str, str], list[float]] = {}
    for row in rows:
        call, time_us = row.call, row.time_us(constants)
        error, first = time_us / call.task_us - 1, call.inputs[0]
        errors.setdefault((call.operator, call.dataset), []).append(error)
        print(
            f"{call.operator} {first.dtype.name}{list(first.shape)} on {call.soc.name}, key "
            f"{row.tiling_key}: measured {call.task_us:g} us, simulated {time_us:.1f}, {error:+.0%}"
        )
    medians = {group: median(map(abs, each)) for group, each in errors.items()}
    for (operator, dataset), each in errors.items():
        middle = medians[operator, dataset]
        print(
            f"{operator}, {dataset}: {len(each)} rows; median error {middle:.1%}, from "
            f"{min(each):+.0%} to {max(each):+.0%}; {MAX_MEDIAN_ERROR:.0%} "
            + ("met" if middle <= MAX_MEDIAN_ERROR else "MISSED")
        )
    return max(medians.values()) <= MAX_MEDIAN_ERROR


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description="Simulates operators from source, against timings."
    )
    parser.add_argument("timings", type=Path, help="CSV file of operator calls")
    parser.add_argument("folders", type=Path, nargs="+", help="the operators; their code runs here")
    parser.add_argument("--dataset", help="only its rows")
    parser.add_argument("--fit", action="store_true", help=f"fit {', '.join(STARTS)} first")
    options = parser.parse_args(arguments)
    try:
        calls = [c for c in read_calls(options.timings) if options.dataset in (None, c.dataset)]
        rows = [row for folder in options.folders for row in record(folder, calls)]
        constants = fitted(rows) if options.fit else {}
    except (TilerError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    for name, value in constants.items():
        print(f"{name} = {value:g}")
    return 0 if report(rows, constants) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Compares a kernel's outputs with the user's NumPy formula."""

import inspect
import runpy
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiler.errors import InvalidRequest
from tiler.machine.faults import Finding
from tiler.source.case import Case, plain
from tiler.source.definition import Port
from tiler.source.recording import Run

# Of an element's own size plus the output's typical size. Each is a few roundings of its type.
TOLERANCES = {
    "float16": 4e-3,
    "bfloat16": 3e-2,
    "float32": 1e-4,
    "float64": 1e-4,
    "complex64": 1e-4,
}


class Reference:
    """A file whose function `reference` takes inputs and attrs by name and returns the outputs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        names = self._guarded(lambda: runpy.run_path(str(path)))
        if not callable(function := names.get("reference")):
            raise InvalidRequest("reference", f"{path} must define a function named reference")
        self._function: Callable[..., Any] = function

    def faults(self, case: Case, run: Run) -> Iterator[Finding]:
        definition = case.definition
        given = {
            **{attr.name: plain(v) for attr, v in zip(definition.attrs, case.attrs, strict=True)},
            **{port.name: _of_port(port, run.inputs) for port in definition.inputs},
        }
        parameters = inspect.signature(self._function).parameters
        if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            for name in parameters.keys() - given.keys():
                if parameters[name].default is inspect.Parameter.empty:
                    problem = f"takes {name}, but the inputs and attrs are {', '.join(given)}"
                    raise InvalidRequest("reference", f"{self.path} {problem}")
            given = {name: given[name] for name in parameters if name in given}
        with np.errstate(all="ignore"):
            expected = self._guarded(lambda: self._function(**given))
        for name, wanted in self._by_name(definition.outputs, expected):
            if (got := run.outputs.get(name)) is not None and (
                detail := self._difference(name, got, wanted)
            ):
                yield Finding(
                    "wrong_output",
                    detail,
                    file=str(self.path),
                    line=self._function.__code__.co_firstlineno,
                )

    def _by_name(self, ports: tuple[Port, ...], result: Any) -> Iterator[tuple[str, Any]]:
        """A result is one output, a tuple of the first few, or a dict of any."""
        kinds = {port.name: port.kind for port in ports}
        if not isinstance(result, Mapping):
            results = result if isinstance(result, tuple) else (result,)
            result = dict(zip([*kinds, "a further one"], results, strict=False))
        wanted = {name: value for name, value in result.items() if value is not None}
        if not wanted or wanted.keys() - kinds.keys():
            problem = f"returns {', '.join(map(str, wanted)) or 'nothing'}"
            raise InvalidRequest(
                "reference", f"{self.path} {problem}; the outputs are {', '.join(kinds)}"
            )
        for name, value in wanted.items():
            if kinds[name] == "dynamic":
                yield from ((f"{name}[{index}]", item) for index, item in enumerate(value))
            else:
                yield name, value

    def _difference(self, name: str, got: NDArray[Any], result: Any) -> str | None:
        wanted = self._guarded(lambda: _widened(np.asarray(result)).ravel() + 0)
        if wanted.size != got.size:
            problem = f"gives {wanted.size} elements for {name}, which has {got.size}"
            raise InvalidRequest("reference", f"{self.path} {problem}")
        return difference(name, got, wanted, "the reference")

    def _guarded(self, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(self.path)]
            place = f"{self.path}:{lines[-1]}" if lines else self.path
            raise InvalidRequest("reference", f"{place}: {type(error).__name__}: {error}") from None


def difference(name: str, got: NDArray[Any], wanted: NDArray[Any], source: str) -> str | None:
    """How the output `got` differs, by more than rounding, from what `source` gives."""
    with np.errstate(all="ignore"):
        # Rounded to the output's type, a value overflows as the kernel's does.
        actual, expected = _widened(got).ravel(), _widened(wanted.astype(got.dtype)).ravel()
        wrong = actual != expected
        if tolerance := TOLERANCES.get(got.dtype.name):
            sizes = np.abs(expected[np.isfinite(expected)])
            # In a short output, small values may be what is left when terms near 1 cancel. So the
            # absolute tolerance has a floor.
            typical = max(np.median(sizes), 1 / sizes.size) if sizes.size else 0
            wrong = ~np.isclose(actual, expected, tolerance, tolerance * typical, equal_nan=True)
    if not wrong.any():
        return None
    first = int(wrong.argmax())
    return (
        f"{int(wrong.sum())} of {got.size} elements of {name} differ from {source}; "
        f"element {first} is {actual[first]:.7g}, not {expected[first]:.7g}"
    )


def _widened(array: NDArray[Any]) -> NDArray[Any]:
    """Floats as float64, so that the formula itself adds no rounding."""
    return array.astype(np.float64) if "float" in array.dtype.name else array


def _of_port(port: Port, arrays: Mapping[str, NDArray[Any]]) -> Any:
    if port.kind == "dynamic":
        return [_widened(a) for name, a in arrays.items() if name.startswith(f"{port.name}[")]
    return _widened(arrays[port.name]) if port.name in arrays else None

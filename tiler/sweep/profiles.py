"""Requests from msprof's `op_summary` and the PyTorch profiler's `kernel_details.csv`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tiler.errors import InvalidRequest, shown
from tiler.io.tables import Row
from tiler.kernels.registry import find_kernel, find_soc
from tiler.modelling.dtypes import parse_dtype
from tiler.modelling.values import list_from_text, parse_shape
from tiler.sweep.items import Defaults, Item, Source
from tiler.sweep.operators import Call, Skip, Tensor, match, usual_kernel

PROFILE_HEADERS = (("op_type",), ("type", "input_shapes"), ("type", "duration_us"))

_TENSOR_COLUMNS = [
    f"{side}_{what}" for side in ("input", "output") for what in ("shapes", "data_types", "formats")
]
# Their shapes are the logical ones; FRACTAL_NZ, NC1HWC0 and the like are padded blocks.
_PLAIN_FORMATS = {"", "ND", "NCL", "NCHW", "NHWC", "HWCN", "CHWN", "NCDHW", "NDHWC", "DHWCN"}


@dataclass
class _Repeats:
    line: int
    count: int = 0
    timed: int = 0
    total_us: float = 0.0

    def absorb(self, other: "_Repeats") -> None:
        self.count += other.count
        self.timed += other.timed
        self.total_us += other.total_us


def profile_source(
    rows: Iterable[tuple[int, Row | InvalidRequest]], defaults: Defaults, mapping: Mapping[str, str]
) -> Source:
    """One item for each distinct request, in order of first appearance, weighted by its rows."""
    if not defaults.socs:
        raise InvalidRequest("soc", "a profile does not name its chip; give --soc")
    if defaults.kernels or defaults.dtypes:
        problem = "a profile names its own operators and dtypes; use --map OPERATOR=KERNEL"
        raise InvalidRequest("kernel" if defaults.kernels else "dtype", problem)
    kernels = {operator.lower(): find_kernel(name).name for operator, name in mapping.items()}
    skipped: Counter[tuple[str, str]] = Counter()
    notes: set[str] = set()
    calls = _distinct_calls(rows, kernels, skipped, notes)
    requests: dict[str, tuple[dict[str, Any], str | None, _Repeats]] = {}
    for soc in defaults.socs:
        for (operator, *cells), repeats in calls.items():
            try:
                request, error = _request(operator, cells, kernels, soc, defaults)
            except (Skip, InvalidRequest) as reason:
                if isinstance(reason, _OtherFamily) or soc == defaults.socs[0]:
                    skipped[operator, str(reason)] += repeats.count
                continue
            entry = request, error, _Repeats(repeats.line)
            requests.setdefault(repr(request), entry)[2].absorb(repeats)
    present = {operator.lower() for operator, *_ in calls}
    for names, purpose in ((mapping, "to map"), (defaults.other_scopes(), "for --attr or --pin")):
        notes |= {f"the profile has no {n!r} {purpose}" for n in names if n.lower() not in present}
    items = [
        Item(r.line, request, error, r.count, None, r.total_us / r.timed if r.timed else None)
        for request, error, r in requests.values()
    ]
    return Source(iter(items), max((item.line for item in items), default=0), notes, skipped)


class _OtherFamily(Skip):
    """The one reason that depends on the chip."""


def _distinct_calls(
    rows: Iterable[tuple[int, Row | InvalidRequest]],
    mapped: Mapping[str, str],
    skipped: Counter[tuple[str, str]],
    notes: set[str],
) -> dict[tuple[str, ...], _Repeats]:
    calls: dict[tuple[str, ...], _Repeats] = {}
    firsts: dict[str, str] = {}  # of each kind of fault
    for line, row in rows:
        if isinstance(row, InvalidRequest):
            skipped[
                "(unreadable)", firsts.setdefault(str(row), f"{row} (first at line {line})")
            ] += 1
            continue
        name, operator = (
            row.get("op_name") or row.get("name", ""),
            row.get("op_type") or row.get("type", "N/A"),
        )
        if name.lower() in mapped:
            operator = name
        key = (operator, *(row.get(column, "") for column in _TENSOR_COLUMNS))
        repeats = calls.setdefault(key, _Repeats(line))
        repeats.count += 1
        try:
            if 0 < (duration := _duration_us(row)) < 1e15:
                repeats.absorb(_Repeats(line, 0, 1, duration))
        except InvalidRequest as error:
            note = (
                f"profiled_us leaves out durations that cannot be read, as at line {line}: {error}"
            )
            notes.add(firsts.setdefault("duration", note))
    return calls


def _duration_us(row: Row) -> float:
    """Zero where none was recorded."""
    column = "duration_us" if "duration_us" in row else "task_duration_us"
    return 0 if row.get(column, "N/A").upper() == "N/A" else row.number(column)


def _request(
    operator: str, cells: list[str], mapped: Mapping[str, str], soc: str, defaults: Defaults
) -> tuple[dict[str, Any], str | None]:
    """The request, and what it still lacks."""
    call = Call(operator, list(_tensors(*cells[:3])), list(_tensors(*cells[3:])))
    if not call.inputs and not call.outputs:
        raise Skip("no shapes were recorded; profile with --task-time=l1, or at Level1 in PyTorch")
    name = mapped.get(operator.lower()) or usual_kernel(operator)
    if not call.inputs or not call.outputs:
        raise Skip("its inputs or outputs were not recorded")
    found = match(call, name, exact=operator.lower() in mapped)
    kernel, chip = find_kernel(found.kernel), find_soc(soc)
    if found.dtype not in kernel.dtypes:
        raise Skip(f"{kernel.name} does not take {found.dtype}")
    if chip.family not in kernel.families:
        raise _OtherFamily(f"{kernel.name} is not built for {chip.name}")
    attrs = {**found.usual, **defaults.attrs_of(kernel, operator), **found.attrs}
    if operator.lower() not in mapped:  # a formula meant for Gelu must not replace that of Mul
        named = {name.lower() for name in defaults.attrs}
        attrs |= {n: v for n, v in found.usual.items() if f"{operator.lower()}.{n}" not in named}
    request: dict[str, Any] = {"kernel": kernel.name, "soc": chip.name, "shape": list(found.shape)}
    request |= {"dtype": found.dtype, "attrs": attrs, **defaults.constraints(kernel, operator)}
    if lacking := [name for name in found.unknown if name not in attrs]:
        is_formula = kernel.name == "elementwise"  # each operator has its own
        scope = f"{operator}." if is_formula else ""
        advice = "give " + " ".join(f"--attr {scope}{name}=VALUE" for name in lacking)
        if is_formula and operator.lower() not in mapped:
            raise Skip(f"elementwise needs your formula for it; {advice}")
        attrs |= dict.fromkeys(lacking)  # or the row, read back, would take their defaults
        return request, f"attrs.{lacking[0]}: the profile does not hold it; {advice}"
    return request, found.objection(attrs)


def _tensors(shapes: str, dtypes: str, formats: str) -> Iterator[Tensor]:
    """An empty shape is a scalar, and an optional tensor that is absent has no dtype."""
    sizes, types, layouts = (
        cell.strip('" ').upper().split(";") for cell in (shapes, dtypes, formats)
    )
    if sizes == ["N/A"] or types == [""]:
        return
    if len(sizes) != len(types):
        raise Skip("its shapes and dtypes differ in number")
    for layout in layouts:
        if layout.strip().removeprefix("FORMAT_") not in {*_PLAIN_FORMATS, "NULL", "N/A"}:
            raise Skip(f"a tensor is stored as {shown(layout)}, not row by row")
    for size, dtype in zip(sizes, types, strict=True):
        if not dtype.strip().endswith("UNDEFINED"):
            yield Tensor(parse_shape(list_from_text(size)), _dtype(dtype))


def _dtype(text: str) -> str:
    try:
        return parse_dtype(text).name
    except InvalidRequest:
        raise Skip(f"no kernel takes the dtype {shown(text)}") from None

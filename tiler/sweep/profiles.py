"""Requests from msprof's `op_summary` and the PyTorch profiler's `kernel_details.csv`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from cost_models.socs import Soc
from tiler.errors import InvalidRequest, shown
from tiler.io.tables import Row
from tiler.kernels.registry import find_kernel, find_soc
from tiler.modelling.dtypes import parse_dtype
from tiler.modelling.values import list_from_text, parse_shape
from tiler.operators import Call, Match, Overrides, Skip, Tensor, match
from tiler.operators.table import known_gap
from tiler.sweep.items import Defaults, Item, Profiled, Source

PROFILE_HEADERS = (("op_type",), ("type", "input_shapes"), ("type", "duration_us"))

_TENSOR_COLUMNS = [
    f"{side}_{what}" for side in ("input", "output") for what in ("shapes", "data_types", "formats")
]
# Their shapes are the logical ones; FRACTAL_NZ, NC1HWC0 and the like are padded blocks.
_PLAIN_FORMATS = {"", "ND", "NCL", "NCHW", "NHWC", "HWCN", "CHWN", "NCDHW", "NDHWC", "DHWCN"}
_PLAIN_FORMATS |= {"DEFAULT", "DEFAULTFORMAT", "NULL", "N/A", "UNDEFINED"}
_UNRECORDED = ("", "N/A")


@dataclass
class _Repeats:
    line: int
    count: int = 0
    timed: int = 0
    total_us: float = 0.0

    @property
    def mean_us(self) -> float | None:
        return self.total_us / self.timed if self.timed else None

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
    overrides = Overrides(mapping, defaults.attrs)
    source = Source(iter(()), 0)
    calls = _distinct_calls(rows, overrides.kernels, source.skipped, source.notes)
    has_shapes = any(cell.strip('" ').upper() not in _UNRECORDED for k in calls for cell in k[1::3])
    matches = {}
    for key, repeats in calls.items():
        try:
            matches[key] = _matched(_call(*key), overrides, has_shapes, source.notes)
        except (Skip, InvalidRequest) as reason:
            source.skipped[key[0], str(reason)] += repeats.count
    items = [
        item
        for soc in map(find_soc, defaults.socs)
        for item in _items(((k[0], m, calls[k]) for k, m in matches.items()), soc, defaults, source)
    ]
    counts: Counter[str] = Counter()
    total_us: defaultdict[str, float] = defaultdict(float)
    for (operator, *_), repeats in calls.items():
        counts[operator] += repeats.count
        total_us[operator] += repeats.count * (repeats.mean_us or 0)
    present = {operator.lower() for operator in counts}
    for names, purpose in ((mapping, "to map"), (defaults.other_scopes(), "for --attr or --pin")):
        absent = [name for name in names if name.lower() not in present]
        source.notes |= {f"the profile has no {name!r} {purpose}" for name in absent}
    source.items, source.lines = iter(items), max((item.line for item in items), default=0)
    source.profiled = Profiled(
        [find_soc(soc).name for soc in defaults.socs], items, counts, total_us
    )
    return source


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
        name = row.get("op_name") or row.get("name", "")
        operator = name if name.lower() in mapped else row.get("op_type") or row.get("type")
        if (operator or "total").lower() == "total" and "input_data_types" not in row:
            note = f"rows that name no operator, such as totals, are left out, as at line {line}"
            notes.add(firsts.setdefault("no operator", note))
            continue
        operator = operator or "N/A"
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


def _matched(call: Call, overrides: Overrides, has_shapes: bool, notes: set[str]) -> Match:
    """`has_shapes` says whether any row of the profile has them."""
    if not any(call.inputs) and not any(call.outputs):
        advice = "no shapes were recorded; profile with --task-time=l1, or at Level1 in PyTorch"
        unrecorded = "the profiler records no shapes for it" if has_shapes else advice
        raise Skip(known_gap(call.operator) or unrecorded)
    if not any(call.inputs) or not any(call.outputs):
        raise Skip(known_gap(call.operator) or "its inputs or outputs were not recorded")
    found = match(call, overrides)
    notes.update(f"{call.operator}: {note}" for note in call.notes)
    return found


def _items(
    matches: Iterable[tuple[str, Match, _Repeats]], soc: Soc, defaults: Defaults, source: Source
) -> list[Item]:
    """One for each operator and distinct request."""
    merged: dict[str, tuple[Item, _Repeats]] = {}
    for operator, found, repeats in matches:
        kernel = find_kernel(found.kernel)
        if soc.family not in kernel.families:
            source.skipped[operator, f"{kernel.name} is not built for {soc.name}"] += repeats.count
            continue
        # Write a lacking attr as None. Left out, it would take its default when the row is read
        # back.
        attrs = {**found.attrs, **dict.fromkeys(found.lacking)}
        request: dict[str, Any] = {
            "kernel": kernel.name,
            "soc": soc.name,
            "shape": list(found.shape),
            "in_model": True,
        }
        request |= {"dtype": found.dtype, "attrs": attrs, **defaults.constraints(kernel, operator)}
        item = Item(repeats.line, request, _objection(operator, found), operator=operator)
        entry = item, _Repeats(repeats.line)
        merged.setdefault(repr((operator, request)), entry)[1].absorb(repeats)
    return [item._replace(weight=r.count, profiled_us=r.mean_us) for item, r in merged.values()]


def _objection(operator: str, found: Match) -> str | None:
    if not found.lacking:
        return found.objection(found.attrs)
    scope = f"{operator}." if found.kernel in ("elementwise", "fused") else ""  # each has its own
    advice = " ".join(f"--attr {scope}{name}=VALUE" for name in found.lacking)
    return f"attrs.{found.lacking[0]}: the profile does not hold it; give {advice}"


def _call(operator: str, *cells: str) -> Call:
    try:
        return Call(operator, _tensors(*cells[:3]), _tensors(*cells[3:]), profiled=True)
    except (Skip, InvalidRequest) as fault:
        raise Skip(known_gap(operator) or str(fault)) from None


def _tensors(shapes: str, dtypes: str, formats: str) -> list[Tensor | None]:
    """An empty shape is a scalar, and an optional tensor that is absent has no dtype."""
    sizes, types, layouts = (
        [part.strip().rstrip("_") for part in cell.strip('" ').upper().split(";")]
        for cell in (shapes, dtypes, formats)
    )
    if sizes == ["N/A"] or types == [""]:
        return []
    if len(sizes) != len(types):
        raise Skip("its shapes and dtypes differ in number")
    for layout in layouts:
        if layout.removeprefix("FORMAT_") not in _PLAIN_FORMATS:
            raise Skip(f"a tensor is stored as {shown(layout)}, not row by row")
    tensors = [
        None
        if dtype.endswith("UNDEFINED")
        else Tensor(parse_shape(list_from_text(size)), _dtype(dtype))
        for size, dtype in zip(sizes, types, strict=True)
    ]
    while tensors and tensors[-1] is None:
        tensors.pop()
    return tensors


def _dtype(text: str) -> str:
    try:
        return parse_dtype(text).name
    except InvalidRequest:
        raise Skip(f"no kernel takes the dtype {shown(text)}") from None

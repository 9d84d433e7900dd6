"""Traces a kernel's `problem` for each form of request: each dtype, rank, axis and option."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Any, NamedTuple

from cost_models.launch import Cost
from cost_models.ops import Bool, Int
from tiler.emit.op_host.sources import LISTS, Served, Source
from tiler.errors import Infeasible, InvalidRequest, ModelError
from tiler.ir.expr import Expr
from tiler.ir.real import Real
from tiler.modelling import Plan
from tiler.modelling.dtypes import DTYPES
from tiler.modelling.mistakes import mistake
from tiler.request import Request
from tiler.search.task import DeadEnd, Task
from tiler.search.tracing import Tracer

MAX_RANK = 25  # of a gert::Shape
MAX_FORMS = 50_000

Held = Mapping[str, Sequence[int | str]]
Describe = Callable[[Request, Mapping[str, Int]], Any]


class Case(NamedTuple):
    """Requests with these `keys` that meet all `conditions` have this `problem`.

    `variables` are what the host reads, by source and by place from the end of its list.
    """

    keys: tuple[int, ...]
    rank: int
    variables: dict[tuple[int, int], Expr]
    conditions: list[Bool]
    request: Request
    problem: Any


def cases_of(served: Served, describe: Describe | None = None) -> list[Case]:
    """`describe` stands in for `problem`. It takes a request, and the sizes that have names."""
    forms = list(islice(_forms(served), MAX_FORMS + 1))
    if len(forms) > MAX_FORMS:
        advice = "give --dtype, --shape or some attrs"
        raise InvalidRequest("op_host", f"there are over {MAX_FORMS} forms of request; {advice}")
    cases, refusals = [], []
    for keys, held in forms:
        try:
            cases += _trace(served, keys, held, describe or (lambda request, _: request.problem()))
        except (Infeasible, InvalidRequest) as refusal:
            refusals.append(refusal)
        except ModelError as error:
            advice = "give the attr a value, or declare an axis with axis_attr; else emit a --table"
            reason = f"{served.kernel.name} needs plain numbers: {advice}. {error}"
            raise InvalidRequest("kernel", reason) from error
    if not cases:
        if served.kernel.host.from_inputs and "shape" in served.held:
            served.pattern.request.problem()  # which says what is wrong with that shape
        raise refusals[-1] if refusals else Infeasible("the kernel takes no such request")
    return cases


def _forms(served: Served) -> Iterator[tuple[tuple[int, ...], Held]]:
    """Each form: a rank, dtype or option for every source, and the pattern of each shape."""
    sources, target = served.sources, served.broadcast_to
    shapes = [source.name for source in sources if source.kind == "shape"]
    alone = sum(source.kind in (*LISTS, "axis") for source in sources) == 1
    longest = MAX_RANK if alone and sources[1].name == "shape" else sources[1].longest
    first = served.held.get(sources[1].name)
    for rank in [len(first)] if first else range(1, 1 + longest):
        for held in _merged(shapes, target, rank) if target else [{}]:
            held = {**served.held, **held}
            choices = [_keys(source, held.get(source.name), rank) for source in sources]
            choices[1] = [rank]
            yield from ((keys, held) for keys in product(*choices))


def _merged(shapes: Sequence[str], target: str, rank: int) -> Iterator[Held]:
    """The two patterns of a merged broadcast, whose axes are in turn broadcast and not."""
    whole = [f"d{axis}" for axis in range(rank)]
    for varies in (0, 1):
        part = [size if axis % 2 == varies else 1 for axis, size in enumerate(whole)]
        yield {name: whole if name == target else part for name in shapes}


def _keys(source: Source, held: Sequence[int | str] | None, rank: int) -> Sequence[int]:
    if source.kind in LISTS:
        return range(source.kind == "shape", source.longest + 1) if held is None else [len(held)]
    if source.kind == "axis":
        axes = range(-rank, rank)
        if held is None or isinstance(axis := held[0], str):
            return axes
        return [axis % rank - rank, axis % rank] if axis in axes else []
    if source.kind == "boolean":
        return range(int(source.least), int(source.most) + 1)
    return range(len(source.options) or 1)


def _trace(served: Served, keys: tuple[int, ...], held: Held, describe: Describe) -> list[Case]:
    """A case for each way through the Python branches of `problem`."""
    tracer, base, host = Tracer(optional_forks=0), served.pattern.request, served.kernel.host
    variables: dict[tuple[int, int], Expr] = {}
    lengths = [
        key for source, key in zip(served.sources, keys, strict=True) if source.kind in LISTS
    ]

    def read(number: int, source: Source) -> Any:
        def variable(place: int, least: float, most: float) -> Expr:
            label = f"v[{number}].at[{place}]"
            variables[number, place] = tracer.parameter(label, int(least), int(most))
            return variables[number, place]

        key, limits = keys[number], (source.least, source.most)
        if source.kind in LISTS:
            return tuple(variable(place, *limits) for place in reversed(range(key)))
        if source.kind == "float":
            return float_of_bits(variable(0, 0, (1 << 32) - 1))
        if source.kind == "integer":
            return source.least if source.least == source.most else variable(0, *limits)
        if source.kind == "boolean":
            return bool(key)
        return source.options[key] if source.options else key

    def make_task() -> Task:
        found = [(source, read(number, source)) for number, source in enumerate(served.sources)]
        attrs = dict(base.attrs) | {s.name: value for s, value in found if s.is_attr}
        inputs = [value for _, value in found[1 : 1 + len(host.input_ranks)]]
        implied = _from_inputs(host.from_inputs, inputs, attrs) if host.from_inputs else {}
        shape = tuple(implied.pop("shape", inputs[0]))
        if any(name in served.stated and attrs[name] != implied[name] for name in implied):
            raise DeadEnd("attrs", "these shapes imply others")
        attrs |= implied
        named: dict[str, Int] = {}
        shape = _held_to(tracer, shape, held["shape"], named) if "shape" in held else shape
        for name, kind in [s[:2] for s in served.sources if s.is_attr and s.name in held]:
            if kind in LISTS:
                attrs[name] = _held_to(tracer, attrs[name], held[name], named)
            elif kind == "integer":
                (attrs[name],) = _held_to(tracer, [attrs[name]], held[name], named)
        request = base._replace(shape=shape, dtype=DTYPES[found[0][1]], attrs=tuple(attrs.items()))
        return Task(_no_model, (request, describe(request, named)), base.soc, {})

    branches = tracer.trace(make_task, lambda task, _: task.problem).branches
    return [
        Case(keys, max(lengths), variables, [rule.holds for rule in each.rules], *each.result)
        for each in branches
    ]


def _from_inputs(
    function: Callable[..., Mapping[str, Any]], shapes: Sequence[Any], attrs: Mapping[str, Any]
) -> dict[str, Any]:
    try:
        found = function(*shapes, **attrs)
        return {**found, "shape": found["shape"]}
    except InvalidRequest:
        raise
    except Exception as error:
        raise mistake(error, function) from error


def float_of_bits(bits: Int) -> Real:
    return Real("bits", bits, 0)


def _held_to(
    tracer: Tracer, sizes: Sequence[Int], wanted: Sequence[int | str], named: dict[str, Int]
) -> tuple[Int, ...]:
    """`sizes`, on condition that they match `wanted`. Sizes with one name must be equal."""
    if len(sizes) != len(wanted):
        raise DeadEnd("shape", "has another rank")
    result = []
    for size, want in zip(sizes, wanted, strict=True):
        result.append(named.setdefault(want, size) if isinstance(want, str) else want)
        tracer.assume("shape", size == result[-1])
    return tuple(result)


def _no_model(*_: object) -> Plan:
    return Plan(1, Cost(0, dict, int), dict)

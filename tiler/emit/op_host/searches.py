"""The search for each group of problems, on the cores and UB that a platform reports."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import Any

from cost_models.socs import SOCS, Soc, host_view
from tiler.emit.function import Generated, generate
from tiler.emit.op_host.problems import Group
from tiler.emit.op_host.sources import Served
from tiler.emit.pattern import Pattern, shapes_of
from tiler.emit.sampling import check_samples
from tiler.errors import Infeasible, InvalidRequest, ModelError
from tiler.ir.expr import Expr
from tiler.ir.real import Real
from tiler.kernels.kernel import Host
from tiler.modelling.dtypes import DType
from tiler.modelling.structs import FieldOverflow
from tiler.request import Request
from tiler.solver import checked, grid_tiling

_LIMITS = (("max_cores", "the cores"), ("max_ub_bytes", "the UB"))
_FIXED_LIMITS = "The model needs plain limits, so it is refused where a platform has too little."
_SAMPLES_UNDER_LIMITS = 4


def widest(soc: Soc) -> Soc:
    """With the most cores of its family, since one build of an operator runs on all of that."""
    family = [each for each in SOCS.values() if each.family == soc.family]
    vector, cube = max(s.vector_cores for s in family), max(s.cube_cores for s in family)
    return replace(soc, vector_cores=vector, cube_cores=cube)


def search_of(pattern: Pattern) -> Generated:
    """It takes the pattern's sizes, and then the cores and the UB."""
    request = pattern.request
    numbers = tuple(pair for pair in pattern.numbers if pair[0].startswith("attrs."))
    try:
        opened = request._replace(soc=widest(request.soc))
        return generate(Pattern(opened, pattern.shapes, (*numbers, *_LIMITS)))
    except InvalidRequest:
        found = generate(Pattern(with_stated_limits(pattern), pattern.shapes, numbers))
        return found._replace(notes=[*found.notes, _FIXED_LIMITS])


def with_stated_limits(pattern: Pattern) -> Request:
    """The request without its symbolic limits, which the platform gives at run time."""
    named: dict[str, Any] = {key: None for key, _ in pattern.numbers if key in dict(_LIMITS)}
    return pattern.request._replace(**named)


def pattern_of(served: Served, group: Group) -> Pattern:
    """Of a kernel whose shape is the group's sizes."""
    kernel = replace(
        served.kernel,
        problem=lambda shape, _: group.problem(shape),
        attrs={},
        host=Host(),
        shape_is_input=False,
    )
    request = with_stated_limits(served.pattern)._replace(kernel=kernel, attrs=())
    return Pattern(request, {"shape": tuple(f"size {i}" for i in range(len(group.sizes)))})


def check_groups(served: Served, groups: Sequence[Group]) -> list[str]:
    """Replays each group's answers under a few limits, and for each dtype over all sizes.

    It raises ModelError for a wrong one, and returns the notes that they bring up.
    """
    patterns = [
        _example(served, group, dtype)
        for group in groups
        for dtype in dict.fromkeys(case.request.dtype for case, _ in group.members)
    ]
    most_general = {p.request.dtype: p for p in sorted(patterns, key=lambda p: len(p.names))}
    noted = defaultdict(list)
    for dtype, pattern in most_general.items():
        for note in check_samples(pattern):
            noted[note].append(dtype.name)
    rng = Random(0)
    for pattern in patterns:
        for _ in range(_SAMPLES_UNDER_LIMITS):
            _check_under_limits(pattern, rng)
    return [f"In {', '.join(dtypes)}. {note}" for note, dtypes in noted.items()]


def _check_under_limits(pattern: Pattern, rng: Random) -> None:
    chip = host_view(pattern.request.soc)
    sizes = [int(2 ** rng.uniform(0, min(22 / len(pattern.names), 20))) for _ in pattern.names]
    cores, ub_bytes = rng.randint(1, chip.vector_cores), chip.ub_bytes >> rng.randint(0, 2)
    with suppress(Infeasible, InvalidRequest):
        request = pattern.at(sizes)._replace(max_cores=cores, max_ub_bytes=ub_bytes)
        try:
            if tiling := grid_tiling(request):
                checked(tiling, "bounds")
        except ModelError as error:
            if not isinstance(error.__cause__, FieldOverflow):  # which generated code refuses
                raise ModelError(f"with {request.to_dict()}, {error}") from error


def _example(served: Served, group: Group, dtype: DType) -> Pattern:
    """The group's most general case of the lowest rank. Its shapes agree from their last axes."""
    case, _ = max(
        (member for member in group.members if member[0].request.dtype is dtype),
        key=lambda m: (len({n.name for n in m[1].numbers if type(n) is Expr}), -m[0].rank),
    )
    usual = dict(served.pattern.request.attrs)
    attrs, numbers = [], []
    for name, value in case.request.attrs:
        if type(value) is Expr:
            numbers.append((f"attrs.{name}", name))
        if type(value) is tuple:
            value = tuple(min(max(1, v.lo), v.hi) if type(v) is Expr else v for v in value)
        attrs.append((name, usual[name] if isinstance(value, Expr | Real) else value))
    shapes = {
        key: tuple(
            size if isinstance(size, int) else f"shape[{axis}]"
            for axis, size in enumerate(shape, -len(shape))
        )
        for key, shape in shapes_of(case.request).items()
    }
    if "shape" in served.held:
        shapes |= {key: held for key, held in served.held.items() if key in shapes}
    request = with_stated_limits(served.pattern)._replace(dtype=dtype)
    return Pattern(request._replace(attrs=tuple(attrs)), shapes, tuple(numbers))

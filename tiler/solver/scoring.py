"""The cost model's score of anyone's tiling."""

from tiler.answer import Estimate, Tiling
from tiler.checking import Answer, parse_answer, trace_of
from tiler.errors import InvalidRequest
from tiler.modelling import Plan
from tiler.modelling.values import parse_integer
from tiler.request import as_mapping
from tiler.search.point import Point
from tiler.search.task import DeadEnd


def estimate(answer: Answer) -> Estimate:
    """The predicted time of `answer`, which is a Tiling or a dict as `check` takes it.

    Raises InvalidRequest if it fails its check: a wrong tiling may be fast by leaving work out.
    """
    if isinstance(answer, Tiling):
        return answer.cost
    return Estimate.of(plan_of(answer).cost, parse_answer(answer).request.soc)


def plan_of(answer: Answer) -> Plan:
    """The model, run at the choices that the answer's bytes show.

    The replay judges whether it is legal, since a model may be stricter than its kernel needs.
    """
    request, launch, _ = parse_answer(answer)
    kernel, problem = request.kernel, request.problem()
    if kernel.replay is not None:
        trace_of(answer)
    struct = kernel.struct_for(problem, launch.tiling_key)
    if struct is None or struct.size != len(launch.data):
        raise InvalidRequest("data", f"is not the struct of tiling key {launch.tiling_key}")
    if kernel.read is not None:
        problem, choices = kernel.read(problem, launch, struct.unpack(launch.data))
    else:
        choices = _stated_choices(answer)
    point = Point({"tiling_key": launch.tiling_key} | choices, strict=kernel.replay is None)
    try:
        plan = kernel.model(point, problem, request.usable_soc())
    except DeadEnd as end:
        raise InvalidRequest("answer", f"cannot be scored: {end.reason}") from None
    if kernel.read is None and struct.pack(plan.fields()) != launch.data:
        raise InvalidRequest("choices", "do not give the answer's data")
    return plan


def _stated_choices(answer: Answer) -> dict[str, int]:
    stated = answer.choices if isinstance(answer, Tiling) else answer.get("choices", {})
    pairs = as_mapping(stated, "choices").items()
    return {name: parse_integer(value, "choices", least=0) for name, value in pairs}

"""The cost model's score of anyone's tiling."""

from tiler.answer import Estimate, Tiling
from tiler.checking import Answer, parse_answer, trace_of
from tiler.errors import InvalidRequest
from tiler.search.point import Point


def estimate(answer: Answer) -> Estimate:
    """Raises InvalidRequest for a tiling that fails its check, since that has no honest time.

    Legality is the replay's to judge: a model's rules also hold what we only keep to by choice.
    """
    if isinstance(answer, Tiling):
        return answer.cost
    request, launch, _ = parse_answer(answer)
    kernel, soc = request.kernel, request.usable_soc()
    struct = kernel.struct_for(launch.tiling_key)
    if kernel.read is None:
        raise InvalidRequest("kernel", f"{kernel.name} does not say how to read choices from bytes")
    if kernel.replay is not None:
        trace_of(answer)
    if struct is None or struct.size != len(launch.data):
        raise InvalidRequest("data", f"is not the struct of tiling key {launch.tiling_key}")
    problem, choices = kernel.read(request.problem(), launch, struct.unpack(launch.data))
    point = Point({"tiling_key": launch.tiling_key} | choices, strict=kernel.replay is None)
    return Estimate.of(kernel.model(point, problem, soc).cost, soc)

"""elementwise: add_example_v2's tail core, or expandv's big and small cores, for any stream."""

from functools import lru_cache

from cost_models.socs import BLOCK_BYTES, Soc
from tiler.kernels.elementwise.operations import WEIGHTS
from tiler.kernels.elementwise.problem import Elementwise
from tiler.machine.launch import Launch
from tiler.modelling import Plan, Space, Split, round_up
from tiler.modelling.big_small import BigSmall, overrun_note, read_big_small, split_big_small
from tiler.modelling.streaming import Stream, read_tail_core, tail_core_plan
from tiler.modelling.structs import Fields, u32

_USE_TAIL_CORE = "the layout tail_core takes any length"


def model(s: Space, problem: Elementwise, soc: Soc) -> Plan:
    s.branch("tiling_key", [0])
    n, stream = problem.elements, _stream(problem._replace(elements=0))
    if problem.layout == "tail_core":
        return tail_core_plan(s, soc, stream, n)

    narrowest = min(stream.inputs + stream.outputs)
    block = BLOCK_BYTES // narrowest
    if problem.layout == "big_small_32":
        # A big core is one unit longer than a small one, and a unit is at most a line.
        s.fits_width(
            "offsets", n + stream.line, u32, "a core's size must fit too; take big_small_64"
        )
    # A block of the narrowest type is several of the widest, whose allocation may not hold them.
    allocated = round_up(n, BLOCK_BYTES // stream.widest)
    s.fits("within_allocation", block, allocated, "elements", _USE_TAIL_CORE)
    split = split_big_small(s, n, soc.vector_cores, block, grain=stream.line)
    cores = Split(n, split.per_core, split.cores)
    tile, cost = stream.tiled(
        s, soc, cores, stream.largest_tile(soc), split.misalignment(stream.line)
    )
    s.block_aligned(tile, narrowest)
    return Plan(split.cores, cost, lambda: split.fields(tile), notes=lambda: _notes(stream, split))


@lru_cache(maxsize=256)
def _stream(problem: Elementwise) -> Stream:
    inputs, outputs, temporaries = (
        tuple(dtype.itemsize for dtype in dtypes)
        for dtypes in (problem.inputs, problem.outputs, problem.temporaries)
    )
    calls = tuple((problem.working_size, WEIGHTS[name]) for name in problem.vector_ops)
    advice = "the attr buffers=1 needs less" if problem.buffers > 1 else ""
    return Stream(inputs, outputs, calls, temporaries, problem.buffers, advice)


def _notes(stream: Stream, split: BigSmall) -> list[str]:
    if split.elements < split.block:
        return [overrun_note("the output", split.elements, max(stream.outputs), split.block)]
    if split.ragged:
        return [
            "the cores overlap so that none writes past the end, so no output may share memory "
            f"with an input; {_USE_TAIL_CORE} without overlap"
        ]
    return []


def read(
    problem: Elementwise, launch: Launch, fields: Fields
) -> tuple[Elementwise, dict[str, int]]:
    if problem.layout == "tail_core":
        return problem, read_tail_core(fields, launch.block_dim, problem.elements)
    return problem, read_big_small(fields, launch.block_dim)

"""An operator call's time, as the elementwise or the matmul kernel's model would give it.

The vendor's tiling is not published, so a likely one stands in. Nothing here reads a time.
"""

from collections.abc import Callable
from functools import partial

from benchmarks.devices.operators import Call, Tensor
from cost_models.ops import ceil_div, round_up
from cost_models.socs import Soc, warmed
from tiler.kernels.elementwise.operations import WEIGHTS
from tiler.kernels.matmul.cost import launch_of_products
from tiler.kernels.matmul.problem import Batches, Blocking
from tiler.modelling.splits import Split
from tiler.modelling.streaming import Stream
from tiler.request import parse_request
from tiler.solver import solve_request

# The vector calls of each operator's usual formula.
_ARITHMETIC = {
    "Add": "Add",
    "Sub": "Sub",
    "Mul": "Mul",
    "Square": "Mul",
    "Muls": "Muls",
    "RealDiv": "Div",
    "Reciprocal": "Reciprocal",
    "Maximum": "Max",
    "Cast": "Cast",
    "Relu": "Relu",
    "ReluGrad": "CompareScalar Select",
    "ZerosLike": "Duplicate",
    "TensorMove": "",
}
# These work in float32 whatever their tensors hold.
_FUNCTIONS = {
    "Exp": "Exp",
    "Log": "Ln",
    "Cos": "Cos",
    "Sigmoid": "Sigmoid",
    "SwiGlu": "Silu Mul",
    "Gelu": "Mul Mul Muls Add Muls Exp Adds Div",  # x / (1 + exp(a * (x + b * x**3)))
    "FastGelu": "Muls Exp Adds Div",
    # The vendor's kernel works out one quotient for each sign of x, and selects (mish_dag.h).
    "Mish": "Muls Muls Exp Exp Muls Adds Muls Add Div Muls Exp Exp Axpy Adds Div "
    "CompareScalar Select Mul",
}
_MATMULS = ("MatMul", "MatMulV2", "MatMulV3")
_ELEMENTS_FOR_A_CORE = 1024  # the vendor's rule, wherever a row shows its block count
_ROTATED_SETS = 6
# The vendor's MatMulV3 deals out blocks of this size to the cores in turn, if there are enough.
_BASE_BLOCK, _BASE_K_BYTES = (128, 256), 128


def is_matmul(call: Call) -> bool:
    return call.operator in _MATMULS


def is_modelled(call: Call) -> bool:
    """Norms, reductions and transposes depend on how the kernel is written, so are not."""
    return is_matmul(call) or call.operator in _ARITHMETIC | _FUNCTIONS


def is_plain(call: Call) -> bool:
    """False if its copies or its vector calls, and not only its tiling, are a guess."""
    if is_matmul(call):
        return True
    broadcasts = len({tensor.elements for tensor in call.inputs} - {1}) > 1
    if call.operator == "Mish":
        return call.soc.architecture == 3510  # only that kernel's source is published
    return not broadcasts and call.operator not in ("SwiGlu", "Cos")


def group_of(call: Call) -> str:
    """What is left out of a fit as a whole: an operator type, or a shape of weights."""
    return "weights {1} x {2}".format(*_product(call)[0]) if is_matmul(call) else call.operator


def predictor(call: Call, soc: Soc) -> Callable[[Soc], float]:
    """The time of the tiling that suits `soc`, on that chip or on one with other constants."""
    cycles = (_matmul if is_matmul(call) else _elementwise)(call, as_found(call, soc))
    return lambda chip: cycles(as_found(call, chip)) / chip.mhz


def as_found(call: Call, soc: Soc) -> Soc:
    """The chip with L2 as the call finds it.

    A row from a model does not say what ran before it, so its inputs count as cold, as they
    do in the sweep of a profile.
    """
    if call.setting == "in a model":
        return warmed(soc, 0, in_model=True)
    fits = _ROTATED_SETS * call.footprint <= soc.l2_bytes
    return warmed(soc, call.setting == "repeated" or (call.setting == "rotated" and fits))


def _elementwise(call: Call, soc: Soc) -> Callable[[Soc], int]:
    inputs, output = call.inputs, max(call.outputs or call.inputs, key=lambda t: t.elements)
    if call.operator == "SwiGlu":  # the two halves of its input
        output = Tensor((inputs[0].elements // 2,), inputs[0].dtype)
        inputs = (output, output)
    elements = output.elements
    # An input that is broadcast stays in UB, and ZerosLike reads none.
    read = [t.dtype for t in inputs if t.elements == elements and call.operator != "ZerosLike"]
    dtypes = [*read, output.dtype]
    widened = [
        dtype
        for dtype in dtypes
        if dtype.itemsize == 2
        and (call.operator in _FUNCTIONS or dtype.name == "bfloat16")
        and call.operator not in ("Cast", "TensorMove", "ZerosLike")
    ]
    working_size = max(4 * bool(widened), *(dtype.itemsize for dtype in dtypes))
    names = (_ARITHMETIC | _FUNCTIONS)[call.operator].split() + ["Cast"] * len(widened)
    stream = Stream(
        tuple(dtype.itemsize for dtype in read),
        (output.dtype.itemsize,),
        tuple((working_size, WEIGHTS[name]) for name in names),
        temporaries=(4,) * len(widened),
    )
    cores = min(call.blocks or ceil_div(elements, _ELEMENTS_FOR_A_CORE), soc.vector_cores)
    share = round_up(ceil_div(elements, cores), stream.block)

    def cycles(chip: Soc, tile: int) -> int:
        tiles = Split(share, tile, ceil_div(share, tile))
        return int(stream.cost(chip, elements, cores, tiles, tiles.tail, True).predicted_cycles)

    fewest = ceil_div(share, stream.largest_tile(soc))
    sizes = (round_up(ceil_div(share, fewest * times), stream.block) for times in range(1, 9))
    return partial(cycles, tile=min(sizes, key=partial(cycles, soc)))


def _product(call: Call) -> tuple[tuple[int, int, int], dict[str, bool]]:
    """M, N and K, and the attrs. A square operand counts as plain unless the row says."""
    (a, b, *bias), (m, n) = call.inputs, call.outputs[0].shape
    attrs = {
        "transpose_a": a.shape[0] != m,
        "transpose_b": call.attrs.get("transpose_b", b.shape[1] != n),
        "bias": bool(bias),
    }
    return (m, n, a.elements // m), attrs


def _matmul(call: Call, soc: Soc) -> Callable[[Soc], int]:
    shape, attrs = _product(call)
    keys = {"kernel": "matmul", "soc": soc.name, "dtype": call.inputs[0].dtype.name}
    request = parse_request(keys | {"shape": shape, "attrs": attrs})._replace(soc=soc)
    problem = request.problem()
    rows, columns = _BASE_BLOCK
    if (problem.m // rows) * (problem.n // columns) >= soc.cube_cores:
        depth = _BASE_K_BYTES // problem.dtype.itemsize
        basic = Blocking(rows, columns, depth, 1, 1, 4, 4, 2, 2, 2, 2, db_l0c=1, order=0)
        problem, one = problem._replace(unit_flag=True), Batches(1, 1, 1)
        return lambda chip: (
            launch_of_products(
                chip, problem, rows, columns, basic, soc.cube_cores, one
            ).predicted_cycles
        )
    choices = solve_request(request._replace(max_cores=call.blocks or None)).choices
    block = choices["single_m"], choices["single_n"]
    blocking = Blocking(*(choices[name] for name in Blocking._fields))
    return lambda chip: (
        launch_of_products(chip, problem, *block, blocking, choices["cores"]).predicted_cycles
    )

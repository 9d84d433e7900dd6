"""A kernel with an attr of each kind, whose struct repeats what the host has read."""

from math import prod

from tiler import vocabulary as tv

MODES = ("plain", 'a "quoted" one')
NAMES = ("outer", "inner", "gamma", "count", "padding", "flags")


def problem(shape, dtype, axis, epsilon, count, pads, mode, gamma_shape, gamma_dtype, bias):
    if not -len(shape) <= axis < len(shape):
        raise tv.InvalidRequest("attrs.axis", "is out of range")
    if gamma_shape[-1] != shape[-1]:
        raise tv.InvalidRequest("attrs.gamma_shape", "must end as the shape does")
    flags = MODES.index(mode) + 2 * bias + 4 * tv.DTYPES[gamma_dtype].itemsize
    sizes = prod(shape[:axis]), prod(shape[axis:]), prod(gamma_shape), count, sum(pads), flags
    return dict(zip(NAMES, sizes, strict=True)), epsilon, dtype


def model(s, problem, soc):
    fields, epsilon, dtype = problem
    cores = tv.split_cores(s, fields["outer"], soc.vector_cores)
    s.fits_ub(fields["inner"] * dtype.itemsize, soc)
    cost = tv.launch_cost(
        soc, cores=cores.pieces, busiest_core=cores.size * 500, memory_cycles=0, pipes=dict
    )
    return tv.Plan(cores.pieces, cost, lambda: {**fields, "scaled": epsilon * fields["inner"]})


KERNEL = tv.Kernel(
    name="every_attr",
    summary="for tests",
    dtypes=("float32", "float16"),
    attrs={
        "axis": tv.axis_attr("an axis", default=-1, index=0),
        "epsilon": tv.float_attr("a float", default=0.5, least=0, index=1),
        "mode": tv.option_attr("a string", MODES, default="plain", index=2),
        "pads": tv.values_attr("a list", default=[], least=-9, most=9, index=3),
        "gamma_shape": tv.shape_attr("an input's shape", tensor=("Input", 1)),
        "gamma_dtype": tv.dtype_attr("its dtype", ["half", "float"], "float", tensor=("Input", 1)),
        "count": tv.integer_attr("an input's value", default=1, tensor=("Input", 2)),
        "bias": tv.boolean_attr("whether an input is there", tensor=("Input", 3)),
    },
    choices={"cores": "block_dim", "per_core": "rows"},
    problem=problem,
    struct=tv.Struct("EveryAttr", {**dict.fromkeys(NAMES, tv.i64), "scaled": tv.f32}),
    model=model,
)

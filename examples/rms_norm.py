"""RMS norm over the last axis. Each core loads gamma once, and keeps it beside its queues."""

import numpy as np

from tiler import vocabulary as tv

CALLS = (1, 5, 0.5, 1)  # Mul, ReduceSum, Muls, Mul: each relative to an Add
EPSILON = 2.0**-20
FIELDS = dict.fromkeys(("rows", "columns", "rowsPerCore", "rowsPerTile"), tv.u64)


def problem(shape, dtype, buffers):
    tv.count_elements(shape)
    return tv.count_elements(shape[:-1]), shape[-1], dtype, buffers


def model(s, problem, soc):
    rows, columns, dtype, buffers = problem
    row_bytes = tv.round_up(columns * dtype.itemsize, tv.BLOCK_BYTES)
    fixed_bytes = row_bytes + tv.round_up(columns * 4, tv.BLOCK_BYTES)  # gamma, and the squares
    per_row = 2 * buffers * row_bytes
    most_rows = tv.minimum((soc.ub_bytes - fixed_bytes) // per_row, tv.MAX_COPY_ROWS)

    cores = tv.split_cores(s, rows, soc.vector_cores)
    tiles = tv.split_tiles(s, cores.size, largest=most_rows)
    s.fits_ub(tiles.size * per_row + fixed_bytes, soc)
    s.fits("copy_rows", tiles.size, tv.MAX_COPY_ROWS, "rows")
    cost = tv.row_cost(
        soc, cores, tiles, columns=columns, itemsize=dtype.itemsize, calls=CALLS, depth=buffers
    )
    values = {"rowsPerCore": cores.size, "rowsPerTile": tiles.size, "invCols": 1 / columns}
    return tv.Plan(cores.pieces, cost, lambda: {"rows": rows, "columns": columns, **values})


def rms_norm(x, gamma):
    x = x.astype(np.float32)
    return x / np.sqrt((x * x).mean(axis=1, keepdims=True) + EPSILON) * gamma.astype(np.float32)


def replay(machine, problem, fields):
    rows, columns, dtype, buffers = problem
    x, gamma = machine.input("x", rows * columns, dtype), machine.input("gamma", columns, dtype)

    def norm(values):
        return rms_norm(values.reshape(-1, columns), gamma.values)

    y = machine.output("y", x.elements, dtype, lambda: norm(x.values), tolerance=0.01)
    for name, right in (("columns", columns), ("invCols", np.float32(1 / columns))):
        tv.require(
            fields[name] == right, "wrong_constant", f"{name} is {fields[name]}, not {right}"
        )
    for share in tv.shares(machine, fields["rows"], fields["rowsPerCore"], fields["rowsPerTile"]):
        core, row_bytes = share.core, tv.round_up(columns * dtype.itemsize, tv.BLOCK_BYTES)
        x_queue, y_queue = (core.buffer(name, share.tile * row_bytes, buffers) for name in "xy")
        core.buffer("squares", 4 * columns)
        core.load(core.buffer("gamma", row_bytes), gamma, 0, columns, pad=True)
        for first, count in share.pieces():
            tile = tv.Rows(core, first, count, columns)
            tile.load(x_queue, x)
            tile.compute(norm, y_queue, x_queue, dtype, CALLS)
            tile.store(y, y_queue)


KERNEL = tv.Kernel(
    name="rms_norm",
    summary="x / rms(x) * gamma over the last axis",
    dtypes=("float32", "float16", "bfloat16"),
    attrs={"buffers": tv.integer_attr("slots in each queue", default=2, least=1, constant=True)},
    choices={"cores": "block_dim", "per_core": "rows on a core", "tile": "rows in a tile"},
    examples=[{"soc": "Ascend910B2", "shape": [8, 128, 4096], "dtype": "bfloat16"}],
    problem=problem,
    struct=tv.Struct("RmsNormTilingData", {**FIELDS, "invCols": tv.f32}, macro=True),
    model=model,
    replay=replay,
)

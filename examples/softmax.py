"""Softmax over the last axis. Cores take runs of rows; a tile is a few whole rows."""

import numpy as np

from tiler import vocabulary as tv

CALLS = (5, 0.5, 1, 5, 0.5)  # ReduceMax, Adds, Exp, ReduceSum, Muls: each relative to an Add
FIELDS = {"rows": tv.u32, "columns": tv.u32, "rowsPerCore": tv.u32, "rowsPerTile": tv.u32}


def problem(shape, dtype):
    tv.count_elements(shape)
    return tv.count_elements(shape[:-1]), shape[-1], dtype


def model(s, problem, soc):
    rows, columns, dtype = problem
    s.fits_width("rows", rows, tv.u32)
    row_bytes = tv.round_up(columns * dtype.itemsize, tv.BLOCK_BYTES)
    work_bytes = tv.round_up(columns * 4, tv.BLOCK_BYTES)  # one row in float32
    most_rows = tv.minimum((soc.ub_bytes - work_bytes) // (4 * row_bytes), tv.MAX_COPY_ROWS)

    cores = tv.split_cores(s, rows, soc.vector_cores)
    tiles = tv.split_tiles(s, cores.size, largest=most_rows)
    s.fits_ub(4 * tiles.size * row_bytes + work_bytes, soc)  # x and y, double-buffered
    s.fits("copy_rows", tiles.size, tv.MAX_COPY_ROWS, "rows")
    return tv.Plan(
        block_dim=cores.pieces,
        cost=tv.row_cost(soc, cores, tiles, columns=columns, itemsize=dtype.itemsize, calls=CALLS),
        fields=lambda: dict(zip(FIELDS, (rows, columns, cores.size, tiles.size), strict=True)),
    )


def softmax(x):
    x = x.astype(np.float32)
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def replay(machine, problem, fields):
    rows, columns, dtype = problem
    x = machine.input("x", rows * columns, dtype)
    y = machine.output(
        "y",
        x.elements,
        dtype,
        lambda: softmax(x.values.reshape(rows, -1)),
        tolerance=1e-3 / columns,
    )
    length = fields["columns"]
    tv.require(length == columns, "wrong_constant", f"columns is {length}, not {columns}")
    for share in tv.shares(machine, fields["rows"], fields["rowsPerCore"], fields["rowsPerTile"]):
        tile_bytes = share.tile * tv.round_up(length * dtype.itemsize, tv.BLOCK_BYTES)
        x_queue, y_queue = (share.core.buffer(name, tile_bytes, depth=2) for name in "xy")
        share.core.buffer("work", 4 * length)
        for first, count in share.pieces():
            tile = tv.Rows(share.core, first, count, length)
            tile.load(x_queue, x)
            tile.compute(softmax, y_queue, x_queue, dtype, CALLS)
            tile.store(y, y_queue)


KERNEL = tv.Kernel(
    name="softmax",
    summary="softmax over the last axis",
    dtypes=("float32", "float16"),
    choices={"cores": "block_dim", "per_core": "rows on a core", "tile": "rows in a tile"},
    examples=[{"soc": "Ascend910B2", "shape": [512, 1000], "dtype": "float32"}],
    problem=problem,
    struct=tv.Struct("SoftmaxTilingData", FIELDS),
    model=model,
    replay=replay,
)

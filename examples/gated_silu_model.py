"""A model of the operator in gated_silu/. It needs no replay, since the source is one:

tiler solve gated_silu --kernel-file examples/gated_silu_model.py --operator examples/gated_silu ...
"""

from tiler import vocabulary as tv


def problem(shape, dtype, beta):
    return tv.count_elements(shape), dtype.itemsize, beta


def model(s, problem, soc):
    total, width, beta = problem
    block = 32 // width
    split = tv.split_evenly(s, tv.ceil_div(total, block), soc.vector_cores)
    share = split.busiest * block
    bytes_per_element = 6 * width + (4 if width == 4 else 8)
    largest = soc.ub_bytes // bytes_per_element
    tiles = tv.split_tiles(s, share, largest=largest, grain=512 // width, block=block)
    s.block_aligned(tiles.size, width)
    s.fits_ub(tiles.size * bytes_per_element, soc)
    rates = tv.rates
    stages = tv.Stages(
        rates.load(soc, width) * 2, rates.vector(soc, 4) * 5, rates.store(soc, width)
    )
    cost = tv.launch_cost(
        soc,
        cores=split.cores,
        busiest_core=tv.queued(soc, stages, tiles=tiles.pieces, tile=tiles.size, tail=tiles.tail),
        memory_cycles=tv.memory(soc, read=2 * total * width, written=total * width),
        pipes=lambda: stages.busy(share, tiles.pieces),
    )
    return tv.Plan(
        split.cores,
        cost,
        lambda: {"total": total, "share": share, "tile": tiles.size, "beta": beta},
    )


KERNEL = tv.Kernel(
    name="gated_silu",
    summary="gate * sigmoid(beta * gate) * up",
    families=("ascend910b", "ascend910_93"),
    dtypes=("float32", "float16", "bfloat16"),
    attrs={"beta": tv.float_attr("the slope inside the sigmoid", default=1, index=0)},
    host=tv.Host(same_shape=[1]),
    choices={"cores": "block_dim", "tile": "elements in a tile"},
    problem=problem,
    struct=tv.Struct(
        "GatedSiluTilingData", {"total": tv.u64, "share": tv.u64, "tile": tv.u32, "beta": tv.f32}
    ),
    model=model,
)

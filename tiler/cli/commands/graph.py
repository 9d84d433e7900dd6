import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tiler.cli import options
from tiler.cli.output import print_table
from tiler.io.outputs import Kind, Output, check_outputs
from tiler.modelling.values import integer_from_text

if TYPE_CHECKING:
    from tiler.graph import GraphTilings, NodeTiling

_NODE_LINES = Kind.starting("list of nodes' tilings", re.compile(rb'{"index": \d+, "node": ').match)


def command(
    model: Annotated[Path, Argument(metavar="MODEL.onnx")],
    soc: options.SocName,
    dims: Annotated[
        list[str] | None, Option("--dim", metavar="NAME=SIZE", help="Sizes a dynamic dimension.")
    ] = None,
    out: Annotated[Path | None, Option(help="Writes a line of JSON for each node.")] = None,
    attach: Annotated[Path | None, Option(help="Saves the model with its tilings.")] = None,
    max_cores: options.MaxCores = None,
    max_ub_bytes: options.MaxUbBytes = None,
    engine: options.EngineName = "auto",
    check: options.Check = "auto",
    store: options.Store = None,
    label: options.Label = None,
    profile: options.Profile = None,
    kernel_files: options.KernelFiles = None,
) -> None:
    """Tile the nodes of an ONNX model."""
    from tiler.graph import model_file, tile_graph

    sizes = {name: integer_from_text(text) for name, text in options.assignments("dims", dims)}
    source = model_file.load(model)
    lines = Output.of("out", out, _NODE_LINES)
    check_outputs(
        [lines, None if attach is None else model_file.attachment(source, attach)],
        [
            model,
            *source.weight_files(model.parent),
            *options.files_in_use(store, profile, kernel_files),
        ],
    )
    graph = tile_graph(
        source,
        soc,
        sizes,  # type: ignore[arg-type]
        max_cores=max_cores,
        max_ub_bytes=max_ub_bytes,
        engine=engine,
        check=check,
        store=store,
        label=label,
        profile=profile,
    )
    if attach is not None:
        graph.save(attach)
    if lines is not None:
        lines.write("".join(json.dumps(node.to_dict()) + "\n" for node in graph))
    print_table([("index", "node", "op", "kernel", "tiling or reason"), *map(_row, graph)])
    print(_summary(graph), file=sys.stderr)


def _row(node: "NodeTiling") -> list[str]:
    kernel, detail = "-", f"skipped: {node.skipped}"
    if (tiling := node.tiling) is not None:
        request, time = tiling.request, f"{tiling.cost.time_us:.2f} us predicted"
        if tiling.tuned is not None:
            time = f"{tiling.tuned.time_us:.2f} us {tiling.tuned.basis}"
        kernel = request["kernel"]
        detail = f"{request['dtype']}{request['shape']}, block_dim {tiling.block_dim}, {time}"
    # A model's names may hold line breaks or terminal escapes.
    cells = (str(node.index), node.node, node.op, kernel, detail)
    return [cell if cell.isprintable() else repr(cell) for cell in cells]


def _summary(graph: "GraphTilings") -> str:
    tilings = graph.tilings.values()
    distinct = len({tiling.parsed for tiling in tilings})
    summary = f"{len(tilings)} of {len(graph)} nodes tiled; distinct requests: {distinct}"
    hints = " ".join(f"--dim {name}=SIZE" for name in graph.unbound_dims)
    return f"{summary}\nsome dimensions have no size; add {hints}" if hints else summary

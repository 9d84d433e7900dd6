from pathlib import Path
from typing import Annotated

from typer import Option

from tiler.cli import options
from tiler.cli.output import TIMELINE, Format, print_answer, write_trace
from tiler.io.outputs import Output, check_outputs
from tiler.solver import solve


def command(
    kernel: options.KernelName,
    soc: options.SocName,
    shape: options.ShapeText,
    dtype: options.DTypeName,
    attrs: options.Attrs = None,
    pins: options.Pins = None,
    max_cores: options.MaxCores = None,
    max_ub_bytes: options.MaxUbBytes = None,
    warm: options.Warm = None,
    in_model: options.InModel = False,
    engine: options.EngineName = "auto",
    check: options.Check = "auto",
    answer_format: Format = "table",
    trace: Annotated[Path | None, Option(help="Writes a simulated timeline for Perfetto.")] = None,
    store: options.Store = None,
    label: options.Label = None,
    profile: options.Profile = None,
    kernel_files: options.KernelFiles = None,
    operators: options.Operators = None,
) -> None:
    """Find the best tiling for one request."""
    timeline = Output.of("trace", trace, TIMELINE)
    check_outputs([timeline], options.files_in_use(store, profile, kernel_files, operators))
    keys = options.request_keys(
        kernel, soc, shape, dtype, attrs, pins, max_cores, max_ub_bytes, warm, in_model
    )
    tiling = solve(**keys, engine=engine, check=check, store=store, label=label, profile=profile)
    if timeline is not None:
        write_trace(tiling, timeline)
    print_answer(tiling, answer_format)

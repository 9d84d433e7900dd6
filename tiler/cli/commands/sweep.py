import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tiler.cli import options
from tiler.cli.sources import Texts, defaults_of, rereadable
from tiler.errors import InvalidRequest, TilerError
from tiler.io.compiler import find_compiler
from tiler.io.outputs import Output, check_outputs, is_same_file
from tiler.solver import require_known_label
from tiler.sweep.files import file_source
from tiler.sweep.formats import FormatName
from tiler.sweep.output import REPORT, ROWS, ROWS_TO_RESUME, Existing, draft_of
from tiler.sweep.ranges import range_source
from tiler.sweep.run import Target, sweep
from tiler.sweep.work import Job, Shipped

_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".tsv")
_RANGES = "Dimensions such as 1/8/32,256..4096:256 or 2^10..2^20."


def command(
    file: Annotated[
        Path | None, Argument(help="Requests or answers as JSON Lines or CSV, a profile, or -.")
    ] = None,
    out: Annotated[Path | None, Option(help="FILE.jsonl or FILE.csv; else stdout.")] = None,
    kernels: Annotated[Texts, Option("--kernel", metavar="NAMES", help="One or several.")] = None,
    socs: Annotated[Texts, Option("--soc", metavar="NAMES", help="One or several.")] = None,
    shapes: Annotated[Texts, Option("--shape", metavar="RANGES", help=_RANGES)] = None,
    dtypes: Annotated[Texts, Option("--dtype", metavar="NAMES", help="One or several.")] = None,
    dims: Annotated[
        Texts, Option("--dim", metavar="NAME=RANGE", help="A size that shapes and attrs share.")
    ] = None,
    mapping: options.OperatorMap = None,
    attrs: options.Attrs = None,
    pins: options.Pins = None,
    max_cores: options.MaxCores = None,
    max_ub_bytes: options.MaxUbBytes = None,
    warm: options.Warm = None,
    in_model: options.InModel = False,
    engine: options.EngineName = "auto",
    compiled: Annotated[
        bool, Option("--compile", help="Searches in compiled C++; for many shapes of few kinds.")
    ] = False,
    check: options.Check = "auto",
    format_name: Annotated[
        FormatName | None, Option("--format", help="By default, as --out is named.")
    ] = None,
    report: Annotated[Path | None, Option(help="Writes one HTML page of charts.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continues an existing --out.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replaces existing files.")] = False,
    jobs: Annotated[
        int | None, Option(min=1, max=1024, help="Processes; by default all cores, if it pays.")
    ] = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    store: options.Store = None,
    label: options.Label = None,
    profile: options.Profile = None,
    kernel_files: options.KernelFiles = None,
    operators: options.Operators = None,
) -> None:
    """Tile many requests: ranges of shapes, a file of them, or a profile of a real workload."""
    _refuse(
        file=(file and shapes, "give FILE or --shape, not both; a kernel is named by --kernel"),
        shape=(not file and not shapes and sys.stdin.isatty(), "give FILE or --shape"),
    )
    file, out = (None if path == Path("-") else path for path in (file, out))
    _refuse(
        dim=(dims and not shapes, "goes with --shape"),
        map=(mapping and shapes, "is for a profile's operators, not for --shape"),
        resume=(resume and (overwrite or not out), "needs --out, and excludes --overwrite"),
        compile=(compiled and engine == "cpsat", "is the grid's search, so it excludes cpsat"),
        jobs=(jobs and cluster, "counts local processes, so it excludes --cluster"),
    )
    rows = Output.of("out", out, ROWS_TO_RESUME if resume else ROWS)
    page = Output.of("report", report, REPORT)
    check_outputs(
        [rows, page, draft_of(rows) if rows and rows.has_contents else None],
        [file or sys.stdin, *options.files_in_use(store, profile, kernel_files, operators)],
    )
    _refuse(
        file=(
            file and not out and is_same_file(file, sys.stdout),
            f"{file} is also where stdout goes",
        ),
        format=(
            out and not format_name and out.suffix.lower() in _NOT_WRITTEN,
            f"{out} would hold JSON Lines; for a spreadsheet, name it .csv",
        ),
    )
    defaults = defaults_of(
        kernels, socs, dtypes, attrs, pins, max_cores, max_ub_bytes, warm, in_model
    )
    require_known_label(store, label)
    job = Job(
        format_name or ("csv" if out and out.suffix.lower() == ".csv" else "jsonl"),
        engine,
        check,
        None if store is None else _store_for_workers(store),
        label,
        None if profile is None else _valid_profile(profile),
        tuple(map(Shipped.of, [*(kernel_files or ()), *(operators or ())])),
        report is not None,
        compiled,
    )
    if compiled:
        find_compiler()  # so that a missing one fails here, not in every row
    existing: Existing = "resume" if resume else "overwrite" if overwrite else "refuse"
    with ExitStack() as stack:
        if shapes:
            source = range_source(shapes, dict(options.assignments("dim", dims)), defaults)
        else:
            mapped = options.operator_map(mapping)
            source = file_source(stack.enter_context(rereadable(file)), defaults, mapped)
        try:
            raise Exit(0 if sweep(source, job, Target(rows, page, existing), jobs, cluster) else 1)
        except (KeyboardInterrupt, TilerError) as stop:
            if out is not None and not isinstance(stop, InvalidRequest):
                how = "--resume in place of --overwrite" if overwrite else "--resume"
                print(f"stopped; to continue {out}, repeat with {how}", file=sys.stderr)
            raise


def _refuse(**faults: tuple[object, str]) -> None:
    for key, (applies, problem) in faults.items():
        if applies:
            raise InvalidRequest(key, problem)


def _store_for_workers(store: str) -> str:
    """A name that holds in any working folder."""
    from tiler.store.location import locate

    return str(locate(store).file or store)


def _valid_profile(path: Path) -> Shipped:
    from tiler.io.profile import read_profile

    read_profile(path)
    return Shipped.of(path)

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from tiler.cli import options
from tiler.cli.output import TIMELINE, Format, print_answer, print_table, write_trace
from tiler.cli.sources import defaults_of, rereadable
from tiler.errors import InvalidRequest, TilerError
from tiler.io.outputs import Output, check_outputs
from tiler.sweep.files import file_source
from tiler.sweep.items import Source

_RUNNER_HELP = (
    "A command that times one tiling, with {tiling}, {answer}, {block_dim}, {tiling_key}, "
    "{workspace_bytes} and {out} filled in. Without it, times are simulated."
)
_BASELINE_HELP = "Your present tiling: a file with its answer, or choices such as cores=8,tile=512."
_FILE_HELP = "Tunes the requests of a file or a profile, the heaviest first."


def command(
    kernel: Annotated[str | None, Argument(help="See `tiler kernels`.")] = None,
    soc: Annotated[str | None, Option(help="The chip, such as Ascend910B2.")] = None,
    shape: Annotated[str | None, Option(help="Of the first input, such as 8,4096.")] = None,
    dtype: Annotated[str | None, Option(help="Of the first input, such as float16.")] = None,
    attrs: options.Attrs = None,
    pins: options.Pins = None,
    max_cores: options.MaxCores = None,
    max_ub_bytes: options.MaxUbBytes = None,
    warm: options.Warm = None,
    runner: Annotated[str | None, Option(metavar="CMD", help=_RUNNER_HELP)] = None,
    baseline: Annotated[str | None, Option(metavar="FILE|CHOICES", help=_BASELINE_HELP)] = None,
    trials: Annotated[int, Option(help="Tilings to measure, earlier runs' included.")] = 10,
    timeout: Annotated[float, Option(help="Seconds that one run of CMD may take.")] = 300,
    file: Annotated[Path | None, Option(help=_FILE_HELP)] = None,
    budget: Annotated[int | None, Option(help="Trials for all of --file; 100 by default.")] = None,
    mapping: options.OperatorMap = None,
    store: options.Store = None,
    label: options.Label = None,
    engine: options.EngineName = "auto",
    check: options.Check = "auto",
    answer_format: Format = "table",
    trace: Annotated[Path | None, Option(help="Writes the winner's simulated timeline.")] = None,
    profile: options.Profile = None,
    kernel_files: options.KernelFiles = None,
    operators: options.Operators = None,
) -> None:
    """Measure a few tilings of one request, or of a file of them, and remember the fastest."""
    from tiler.cli.tuning import Progress, read_baseline, summary  # Optuna is slow to import
    from tiler.tuning import tune

    how: dict[str, Any] = {"runner": runner, "trials": trials, "timeout": timeout, "store": store}
    how |= {"label": label, "engine": engine, "check": check, "profile": profile}
    basis = "simulated" if runner is None else "measured"
    how["progress"] = Progress(basis, trials if file is None else None)
    if file is not None:
        _refuse("is for one request, not for --file", shape=shape, baseline=baseline, trace=trace)
        if answer_format not in ("table", "json"):
            raise InvalidRequest("format", "is table or json with --file")
        kernels, socs, dtypes = ([name] if name else None for name in (kernel, soc, dtype))
        defaults = defaults_of(kernels, socs, dtypes, attrs, pins, max_cores, max_ub_bytes, warm)
        with rereadable(None if file == Path("-") else file) as path:
            source = file_source(path, defaults, options.operator_map(mapping))
            raise Exit(_tune_all(source, 100 if budget is None else budget, answer_format, how))

    _refuse("goes with --file", budget=budget, map=mapping)
    if kernel is None or soc is None or shape is None or dtype is None:
        given = {"kernel": kernel, "soc": soc, "shape": shape, "dtype": dtype}
        missing = next(key for key, value in given.items() if value is None)
        raise InvalidRequest(missing, "is required, unless --file gives the requests")
    timeline = Output.of("trace", trace, TIMELINE)
    check_outputs([timeline], options.files_in_use(store, profile, kernel_files, operators))
    keys = options.request_keys(
        kernel, soc, shape, dtype, attrs, pins, max_cores, max_ub_bytes, warm
    )
    winner = tune(**keys, **how, baseline=None if baseline is None else read_baseline(baseline))
    if timeline is not None:
        write_trace(winner, timeline)
    print_answer(winner, answer_format)
    if answer_format == "table":
        print()
    is_untuned = baseline is None and winner.parsed.kernel.baseline is None
    rows = summary(winner.tuning, "untuned answer" if is_untuned else "baseline")
    print_table(rows, sys.stdout if answer_format == "table" else sys.stderr)


def _refuse(problem: str, **given: object) -> None:
    for key, value in given.items():
        if value is not None:
            raise InvalidRequest(key, problem)


def _tune_all(source: Source, budget: int, answer_format: str, how: dict[str, Any]) -> int:
    """The exit status."""
    from tiler.cli.tuning import keys_of, print_workload
    from tiler.tuning import tune_many

    items = list(source.items)
    if not items and not source.skipped:
        raise InvalidRequest("file", "holds no requests")
    tuned = iter(tune_many((keys_of(i) for i in items if not i.error), budget=budget, **how))
    outcomes = [TilerError(item.error) if item.error else next(tuned) for item in items]
    print_workload(items, outcomes, source, answer_format == "json")
    return int(not items or any(isinstance(outcome, TilerError) for outcome in outcomes))

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tiler.cli import options
from tiler.cli.output import TIMELINE, Format, print_answer, print_table, write_trace
from tiler.io.outputs import Output, check_outputs

if TYPE_CHECKING:
    from tiler.tuning.result import Report
    from tiler.tuning.runs import Run

_RUNNER_HELP = (
    "A command that times one tiling, with {tiling}, {answer}, {block_dim}, {tiling_key}, "
    "{workspace_bytes} and {out} filled in. Without it, times are simulated."
)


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
    runner: Annotated[str | None, Option(metavar="CMD", help=_RUNNER_HELP)] = None,
    trials: Annotated[int, Option(help="Tilings to measure, earlier runs' included.")] = 10,
    timeout: Annotated[float, Option(help="Seconds that one run of CMD may take.")] = 300,
    store: options.Store = None,
    label: options.Label = None,
    engine: options.EngineName = "auto",
    check: options.Check = "auto",
    answer_format: Format = "table",
    trace: Annotated[Path | None, Option(help="Writes the winner's simulated timeline.")] = None,
    profile: options.Profile = None,
    kernel_files: options.KernelFiles = None,
) -> None:
    """Measure a few tilings of one request, and remember the fastest."""
    from tiler.tuning import tune

    timeline = Output.of("trace", trace, TIMELINE)
    check_outputs([timeline], options.files_in_use(store, profile, kernel_files))
    keys = options.request_keys(
        kernel, soc, shape, dtype, attrs, pins, max_cores, max_ub_bytes, warm
    )
    winner = tune(
        **keys,
        runner=runner,
        trials=trials,
        timeout=timeout,
        store=store,
        label=label,
        engine=engine,
        check=check,
        profile=profile,
        progress=_Progress(trials, "simulated" if runner is None else "measured"),
    )
    if timeline is not None:
        write_trace(winner, timeline)
    print_answer(winner, answer_format)
    if answer_format == "table":
        print()
    print_table(_summary(winner.tuning), sys.stdout if answer_format == "table" else sys.stderr)


class _Progress:
    """A line for each run, which suits a log as well as a terminal."""

    def __init__(self, budget: int, basis: str) -> None:
        self._budget = budget
        self._basis = basis
        self._trials = 0

    def __call__(self, run: "Run") -> None:
        if run.state == "lost":
            return
        self._trials += run.kind == "trial"
        step = f"trial {self._trials}/{self._budget}" if run.kind == "trial" else "repeat"
        outcome = f"failed: {run.error}" if run.error else f"{run.time_us:.2f} us {self._basis}"
        choices = " ".join(f"{name}={value}" for name, value in run.tiling.chosen)
        print(f"{step:<12} {outcome}  {choices}", file=sys.stderr)


def _summary(report: "Report") -> Iterator[tuple[str, str]]:
    yield "time", f"{report.time_us:.2f} us {report.basis}"
    noise = f"the noise of {report.noise:.1%}"
    if report.gain is None:
        yield "gain", "unknown: the untuned answer failed"
    elif report.kept_untuned:
        yield "gain", f"0.0%: the untuned answer stays, as nothing beat it by more than {noise}"
    else:
        yield (
            "gain",
            f"{report.gain:.1%} over the untuned {report.untuned_us:.2f} us, above {noise}",
        )
    for name, runs in (("trials", report.trials), ("repeats", report.repeats)):
        failed = sum(run.state == "failed" for run in runs)
        yield name, f"{len(runs)}, of which {failed} failed" if failed else str(len(runs))
    if report.reused:
        yield "reused", f"{report.reused} runs from the store; a new --label measures afresh"
    yield "store", f"{report.store} (label {report.label})"

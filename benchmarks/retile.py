"""What a retiled copy gains on sizes that its search never saw, and how long retiling takes.

Give it operators' folders; by default it takes the example. Every time of a kernel is simulated.
"""

import argparse
import math
import random
import resource
import sys
import time
import timeit
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from string import Template
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import tiler
from benchmarks.report import print_table
from cost_models.fitting import with_constants
from cost_models.socs import Soc
from tiler.io.compiler import shared_library
from tiler.source.case import Case
from tiler.source.folder import Folder
from tiler.source.host import Host, Refused
from tiler.source.isolation import isolated
from tiler.source.operator import Operator
from tiler.source.recording import TooLong
from tiler.source.retile.likeliest import likeliest_searcher
from tiler.source.retile.trials import Trials, does_work, untimed
from tiler.source.toolkit import INCLUDE, include_line

EXAMPLE = Path(__file__).parents[1] / "examples" / "gated_silu"
SOC = "Ascend910B2"
POWERS = 11, 23  # 2K to 8M elements
SIZES_OF_A_DTYPE = 12
CHIPS = "as shipped", "half the cost of a core", "no fetch of code"
NO_GAIN = (1.0, 1.0, 1.0)
MOST_LOSS, LEAST_GAIN, MOST_SECONDS, MOST_SHAPE_SECONDS = 0.98, 1.2, 60, 0.2
MOST_HOST_NS = 1000
_HOST_SIZES, _HOST_CALLS = (3001, 100_003, 1_000_003), 100_000
# Makes one call of the host many, so that Python's share of the time vanishes.
_REPEATED = Template("""
#include <utility>
static auto& tiling = tiler_host::functions_of("$op_type").tiling;
static const auto once = std::exchange(tiling, [](gert::TilingContext* context) {
    extern tiler_host::TilingFunction volatile repeated;
    for (int call = 1; call < $calls; ++call) repeated(context);
    return repeated(context);
});
tiler_host::TilingFunction volatile repeated = once;
""")


class Outcome(NamedTuple):
    """`gains` has a row for each case, and in it the gain on each of `chips`."""

    gains: list[tuple[float, ...]]
    new_faults: int


def chips(soc: Soc) -> list[Soc]:
    """Those of `CHIPS`. The last two show how much rests on what it costs to use a core."""
    c = soc.constants
    halved = {"launch_core_us": c.launch_core_us / 2, "code_line_cycles": c.code_line_cycles / 2}
    return [soc, with_constants(soc, halved), with_constants(soc, {"code_line_cycles": 0})]


def compare(folder: str, copy: str, root: str, seed: int) -> Outcome:
    """Both hosts' tilings on the real kernel. Only a case that the original refuses is left out.

    An operator that is not elementwise is tried on the shape that retile guessed, with other
    numbers of rows.
    """
    original, retiled = Operator(folder, SOC), Operator(copy, SOC, root=root)
    draw, gains, new_faults = random.Random(seed), [], 0
    for combination in original.definition.combinations():
        try:
            trials = likeliest_searcher(original, combination).trials
        except tiler.TilerError:
            continue
        for stratum in range(SIZES_OF_A_DTYPE):
            share = (stratum + draw.random()) / SIZES_OF_A_DTYPE
            try:
                case = trials.family.at(int(2 ** (POWERS[0] + share * (POWERS[1] - POWERS[0]))))
                original.tile(case)
            except Refused:
                continue
            gain, is_new_fault = _compared(trials, retiled, case)
            gains.append(gain)
            new_faults += is_new_fault
    return Outcome(gains or [NO_GAIN], new_faults)


def _compared(trials: Trials, retiled: Operator, case: Case) -> tuple[tuple[float, ...], bool]:
    """The gain on each of `chips`, and whether the copy brings in a fault.

    A case counts 1 if it is too long to run, if the guess gives the kernel no work, or if the two
    differ in their faults, since a wrong result has no time to beat.
    """
    try:
        answers = trials.operator.tile(case), retiled.tile(case)
        if answers[0].launch == answers[1].launch:
            return NO_GAIN, False
        own, ours = (trials.run(case, tiled) for tiled in answers)
    except (Refused, TooLong) as error:
        return NO_GAIN, isinstance(error, Refused)  # the copy's host refused, or crashed
    is_new_fault = untimed(ours).brings_in(untimed(own))
    is_comparable = untimed(ours).keeps_the_faults_of(untimed(own)) and does_work(own, case)
    if not (is_comparable and own.stream and ours.stream):
        return NO_GAIN, is_new_fault
    gains = (own.stream.time_us(soc) / ours.stream.time_us(soc) for soc in chips(trials.soc))
    return tuple(gains), is_new_fault


def retile_and_compare(
    folder: Path, seed: int, jobs: int | None = None, keep_in: str | None = None
) -> tuple[Outcome, float]:
    """And the processor seconds that retiling took. Builds that are in the cache cost none."""
    with nullcontext(keep_in) if keep_in else TemporaryDirectory() as scratch:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        copy = tiler.retile(folder, SOC, Path(scratch, folder.name), jobs=jobs).folder
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        if copy is None:
            return Outcome([NO_GAIN], 0), seconds
        # Not this module's `compare`, which the child could not import as `__main__`'s.
        from benchmarks.retile import compare

        root = str(Folder.at(folder).root)
        return isolated(compare, str(folder.resolve()), str(copy), root, seed), seconds


def one_shape_seconds(seed: int) -> float:
    """The median for a new shape of the example, once it is built and its model is derived."""
    name, draw, times = tiler.load_operator(EXAMPLE).name, random.Random(seed), []
    for _ in range(21):
        start = time.perf_counter()
        tiler.solve(name, SOC, [int(2 ** draw.uniform(*POWERS))], "float16")
        times.append(time.perf_counter() - start)
    return median(times[1:])


def example_host_ns(scratch: str, jobs: int | None) -> float:
    """It takes the example's copy from `scratch`, or makes it there."""
    from benchmarks.retile import added_host_ns  # as for `compare`

    if not (copy := Path(scratch, EXAMPLE.name)).exists():
        tiler.retile(EXAMPLE, SOC, copy, jobs=jobs)
    return isolated(added_host_ns, str(EXAMPLE), str(copy))


def added_host_ns(folder: str, copy: str) -> float:
    """What the example's copy adds to its TilingFunc at -O2, at worst over dtypes and sizes.

    It runs on tiler's own toolkit headers, whose platform answers at no cost.
    """
    original = Operator(folder, SOC)
    cases = [original.case(shape=[n], dtype=d.name) for n in _HOST_SIZES for d in original.dtypes]
    own, ours = (_tiling_ns(Operator(each, SOC), cases) for each in (folder, copy))
    return max(after - before for before, after in zip(own, ours, strict=True))


def _tiling_ns(operator: Operator, cases: list[Case]) -> list[float]:
    ours = [INCLUDE / "host" / name for name in ("host.h", "driver.cpp", "library.cpp")]
    text = "".join(map(include_line, [*ours, *operator.host_files]))
    text += _REPEATED.substitute(op_type=operator.op_type, calls=_HOST_CALLS)
    flags = [
        f for file in operator.host_files for f in operator.sources.unit(file, "op_host").flags
    ]
    library = shared_library(text, ["-O2", "-w", "-fno-gnu-unique", "-Wl,-Bsymbolic", *flags])
    host = Host(library, operator.soc)
    calls = (partial(host.tile, case) for case in cases)
    seconds = (min(timeit.repeat(call, timer=time.process_time, number=1)) for call in calls)
    return [1e9 * each / _HOST_CALLS for each in seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[EXAMPLE])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, help="processes for each operator; else one a core")
    options = parser.parse_args()
    rows: list[tuple[Any, ...]] = []
    scratch = TemporaryDirectory()
    for folder in options.folders:
        kept = scratch.name if folder == EXAMPLE else None
        try:
            outcome, seconds = retile_and_compare(folder, options.seed, options.jobs, kept)
            gains, new_faults = outcome
        except tiler.TilerError as error:
            print(f"{folder.name} counts as no gain: {error}", file=sys.stderr)
            gains, new_faults, seconds = [NO_GAIN], 0, 0
        means = [geometric_mean(column) for column in zip(*gains, strict=True)]
        rows.append((folder.name, *means, *map(min, zip(*gains, strict=True)), new_faults, seconds))
    columns = list(zip(*rows, strict=True))[1:]
    total = [*map(geometric_mean, columns[:3]), *map(min, columns[3:6]), sum(columns[6])]
    total.append(max(columns[7]))
    header = ["Operator", *(f"{what}, {chip}" for what in ("Gain", "Worst") for chip in CHIPS)]
    print_table([*header, "New faults", "CPU s"], [*rows, ("All", *total)])
    with scratch:
        host_ns = example_host_ns(scratch.name, options.jobs)
    shape_seconds = one_shape_seconds(options.seed)
    print(
        f"A new shape of the example, median by the library: {math.ceil(1000 * shape_seconds)} ms"
    )
    print(f"Its copy adds to the host's time: {host_ns:.0f} ns")
    slow = total[7] > 2 * MOST_SECONDS or shape_seconds > MOST_SHAPE_SECONDS
    wrong = total[3] < MOST_LOSS or total[6] > 0
    sys.exit(total[0] < LEAST_GAIN or wrong or slow or host_ns > MOST_HOST_NS)


if __name__ == "__main__":
    main()

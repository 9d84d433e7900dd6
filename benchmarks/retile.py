"""What a retiled copy gains on sizes that its search never saw, and how long retiling takes.

Give it operators' folders; by default it takes the example. Every time of a kernel is simulated.
"""

import argparse
import math
import random
import resource
import sys
import time
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import tiler
from benchmarks.report import print_table
from cost_models.fitting import with_constants
from cost_models.simulator import simulate
from cost_models.socs import Soc
from tiler.source.folder import Folder
from tiler.source.host import Refused
from tiler.source.isolation import isolated
from tiler.source.operator import Operator
from tiler.source.recording import TooLong
from tiler.source.retile.likeliest import likeliest_searcher
from tiler.source.retile.trials import Trials, untimed

EXAMPLE = Path(__file__).parents[1] / "examples" / "gated_silu"
SOC = "Ascend910B2"
POWERS = 11, 23  # 2K to 8M elements
SIZES_OF_A_DTYPE = 12
NO_GAIN = (1.0, 1.0, 1.0)
MOST_LOSS, LEAST_GAIN, MOST_SECONDS, MOST_SHAPE_SECONDS = 0.98, 1.2, 60, 0.2


class Outcome(NamedTuple):
    """`gains` has a row for each case, and in it the gain on each of `chips`."""

    gains: list[tuple[float, ...]]
    new_faults: int


def chips(soc: Soc) -> list[Soc]:
    """As shipped; with half the cost of a core; and that with no fetch of the kernel's code."""
    halved = {"launch_core_us": soc.constants.launch_core_us / 2}
    return [soc, with_constants(soc, halved)]


def compare(folder: str, copy: str, root: str, seed: int) -> Outcome:
    """Both hosts' tilings on the real kernel.

    A case counts 1 where the original has a fault, and where an empty tensor leaves nothing to do.
    """
    original, retiled = Operator(folder, SOC), Operator(copy, SOC, root=root)
    socs, draw = chips(original.soc), random.Random(seed)
    gains: list[tuple[float, ...]] = []
    new_faults = 0
    for combination in original.definition.combinations():
        try:
            family = likeliest_searcher(original, combination).family
        except tiler.TilerError:
            continue
        for stratum in range(SIZES_OF_A_DTYPE):
            share = (stratum + draw.random()) / SIZES_OF_A_DTYPE
            try:
                case = family.at(int(2 ** (POWERS[0] + share * (POWERS[1] - POWERS[0]))))
                answers = original.tile(case), retiled.tile(case)
                if answers[0].launch == answers[1].launch:
                    gains.append(NO_GAIN)
                    continue
                runs = [Trials(family, socs[0]).run(case, tiled) for tiled in answers]
            except (Refused, TooLong):
                continue
            own, ours = map(untimed, runs)
            new_faults += ours.brings_in(own)
            streams = [run.stream for run in runs if run.stream]
            if own.faults or len(streams) < 2 or family.has_an_empty_tensor:
                gains.append(NO_GAIN)
            else:
                times = [[simulate(s.trace(soc), soc).time_us for s in streams] for soc in socs]
                gains.append(tuple(own_us / ours_us for own_us, ours_us in times))
    return Outcome(gains or [NO_GAIN], new_faults)


def retile_and_compare(folder: Path, seed: int, jobs: int | None = None) -> tuple[Outcome, float]:
    """And the processor seconds that retiling took."""
    with TemporaryDirectory() as scratch:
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
    """The median for a new shape of the example, once it is built."""
    name, draw, times = tiler.load_operator(EXAMPLE).name, random.Random(seed), []
    for _ in range(21):
        start = time.perf_counter()
        tiler.solve(name, SOC, [int(2 ** draw.uniform(*POWERS))], "float16")
        times.append(time.perf_counter() - start)
    return median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[EXAMPLE])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rows: list[tuple[Any, ...]] = []
    for folder in options.folders:
        try:
            (gains, new_faults), seconds = retile_and_compare(folder, options.seed)
        except tiler.TilerError as error:
            print(f"{folder.name} is left out: {error}", file=sys.stderr)
            continue
        means = [geometric_mean(column) for column in zip(*gains, strict=True)]
        rows.append((folder.name, *means, min(gains)[0], new_faults, seconds))
    _, *by_chip, worsts, faults_of_each, times = zip(*rows, strict=True)
    gain, *others = map(geometric_mean, by_chip)
    worst, faults, seconds = min(worsts), sum(faults_of_each), max(times)
    total = ("All", gain, *others, worst, faults, seconds)
    header = ["Operator", "Gain", "Half the cost of a core", "An empty kernel's launch"]
    header += ["Worst", "New faults", "CPU s"]
    print_table(header, [*rows, total] if len(rows) > 1 else rows)
    shape_seconds = one_shape_seconds(options.seed)
    print(f"One new shape through the library: {math.ceil(1000 * shape_seconds)} ms")
    slow = seconds > 2 * MOST_SECONDS or shape_seconds > MOST_SHAPE_SECONDS
    sys.exit(gain < LEAST_GAIN or worst < MOST_LOSS or faults > 0 or slow)


if __name__ == "__main__":
    main()

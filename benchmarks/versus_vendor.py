"""Our tilings against the vendor's recorded ones, both timed by the simulator.

A second table repeats this with the unmeasured costs halved and doubled.
It exits 1 if one of ours is wrong, or over 5% behind a right one of the vendor's.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np

import tiler
from benchmarks.report import figure, print_table
from benchmarks.sensitivity import Pair, print_sensitivity, simulated_us
from tiler.checking import parse_answer
from tiler.kernels.registry import kernel_names

MOST_BEHIND = 1.05


class Results(NamedTuple):
    requests: int
    ours_right: int
    ours_wrong: int
    theirs_right: int
    gains: list[float]
    our_roofline: list[float]
    their_roofline: list[float]
    pairs: list[Pair]


def _baseline(line: dict[str, Any]) -> dict[str, Any] | None:
    """The vendor's fastest right answer; for STFT, where it has none, its repaired one."""
    answers = [line | line.get(key, {}) for key in ("", "repaired", "alternative")]
    right = [a for a in answers if "error" not in a and tiler.check(a, "bounds").ok]
    return min(right, key=simulated_us, default=None)


def like_for_like(answer: dict[str, Any]) -> dict[str, Any]:
    """The answer's request. Where the answer takes a key that needs a pin, we may take them too."""
    request: dict[str, Any] = answer["request"]
    if "error" not in answer:
        parsed = parse_answer(answer).request
        opt_in = parsed.kernel.opt_in and parsed.kernel.opt_in(parsed.problem())
        if opt_in and answer[opt_in.choice] in opt_in.if_pinned:
            return request | {"pin": {opt_in.choice: opt_in.usual + opt_in.if_pinned}}
    return request


def compare(file: Path) -> Results:
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    ours = tiler.solve_many(map(like_for_like, lines))
    verdicts = [tiler.check(tiling).ok for tiling in ours if isinstance(tiling, tiler.Tiling)]
    theirs_right = sum("error" not in line and tiler.check(line).ok for line in lines)
    results = Results(
        len(lines), sum(verdicts), verdicts.count(False), theirs_right, [], [], [], []
    )
    for line, tiling in zip(lines, ours, strict=True):
        if isinstance(tiling, tiler.Tiling) and (theirs := _baseline(line)):
            our_us, their_us = simulated_us(tiling), simulated_us(theirs)
            results.pairs.append((tiling, theirs))
            results.gains.append(their_us / our_us)
            results.our_roofline.append(tiling.cost.floor_us / our_us)
            results.their_roofline.append(tiling.cost.floor_us / their_us)
    return results


def draw(results: dict[str, Results], file: Path) -> None:
    from matplotlib.figure import Figure

    picture = Figure(figsize=(8, 3.4), dpi=110, layout="constrained")
    axes, rng = picture.subplots(), np.random.default_rng(0)
    for row, each in enumerate(results.values()):
        rows = row + rng.uniform(-0.25, 0.25, len(each.gains))
        axes.scatter(each.gains, rows, s=9, alpha=0.45, color="#2563eb", linewidths=0)
        axes.plot([geometric_mean(each.gains)] * 2, [row - 0.38, row + 0.38], color="#111827")
    labels = [f"{name}  {geometric_mean(each.gains):.2f}x" for name, each in results.items()]
    axes.axvline(1, color="#9ca3af", linewidth=1, zorder=0)
    axes.set_xscale("log")
    ticks = [1, 2, 5, 10, 20, 50, 100]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.set_yticks(range(len(labels)), labels)
    axes.invert_yaxis()
    axes.set_xlabel(
        "Simulated speed-up over the vendor's tiling: a dot a request, a bar the geometric mean"
    )
    axes.spines[["top", "right"]].set_visible(False)
    picture.savefig(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds KERNEL.jsonl for each kernel")
    parser.add_argument("--picture", type=Path)
    parser.add_argument(
        "--each", action="store_true", help="also move the unmeasured constants one at a time"
    )
    arguments = parser.parse_args()
    files = (arguments.folder / f"{name}.jsonl" for name in kernel_names())
    results = {file.stem: compare(file) for file in files if file.exists()}
    if not results:
        parser.error(f"{arguments.folder} holds no kernel's answers")
    print_table(
        [
            "Kernel",
            "Requests",
            "Right: ours",
            "Right: vendor's",
            "Speed-up",
            "Worst",
            "Best",
            "Roofline: ours",
            "Roofline: vendor's",
        ],
        (
            [name, r.requests, r.ours_right, r.theirs_right]
            + [f"{figure(f(r.gains))}x" for f in (geometric_mean, min, max)]
            + [f"{100 * median(shares):.2g}%" for shares in (r.our_roofline, r.their_roofline)]
            for name, r in results.items()
        ),
    )
    print()
    print_sensitivity({name: r.pairs for name, r in results.items()}, arguments.each)
    if arguments.picture:
        draw(results, arguments.picture)
    sys.exit(any(r.ours_wrong or min(r.gains) * MOST_BEHIND < 1 for r in results.values()))


if __name__ == "__main__":
    main()

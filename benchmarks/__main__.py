"""Runs every benchmark, and exits 1 if any misses its target or crashes."""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# These time tiler itself, so each has the machine to itself.
_ALONE = (
    *("latency", "interfaces", "features", "service", "sweep", "graph", "compiled"),
    *("alternatives", "recording", "audit"),
)
# These simulate, or count CPU time, so they share the cores. The longest come first.
_SIDE_BY_SIDE = (
    *("tuning", "long_search", "calibration", "versus_vendor", "accuracy"),
    *("constrained", "retile", "fused", "coverage"),
)


def _arguments(options: argparse.Namespace) -> dict[str, list[str] | None]:
    """Of the benchmarks that take any. None is for one whose material is not given."""
    answers, timings = options.answers, options.timings
    return {
        "compiled": ["--before", str(options.before)] if options.before else [],
        "versus_vendor": answers and [str(answers), "--picture", "docs/speedup.png"],
        "accuracy": timings and [str(timings), "--leave-out"],
        "coverage": timings and [str(timings.with_name("operator_times.csv"))],
    }


def _run(name: str, arguments: list[str] | None) -> str:
    """Prints a benchmark's report in one piece, and returns what became of it."""
    if arguments is None:
        return "left out"
    start, command = time.perf_counter(), [sys.executable, "-m", f"benchmarks.{name}", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(f"## {name} ({time.perf_counter() - start:.0f} s)\n\n{done.stdout}\n", end="", flush=True)
    if not done.returncode:
        return "passed"
    is_miss = done.returncode == 1 and "Traceback (most recent call last)" not in done.stdout
    return "missed a target" if is_miss else "crashed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--answers", type=Path, help="the folder of the vendor's recorded answers")
    parser.add_argument("--timings", type=Path, help="runs.csv, beside the other device timings")
    parser.add_argument("--before", type=Path, help="a checkout of 0.1.0, for compiled's speed-ups")
    arguments = _arguments(parser.parse_args())
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    def run(name: str) -> str:
        return _run(name, arguments.get(name, []))

    outcomes = {name: run(name) for name in _ALONE}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes.update(zip(_SIDE_BY_SIDE, pool.map(run, _SIDE_BY_SIDE), strict=True))
    for outcome in dict.fromkeys(outcomes.values()):
        print(f"{outcome}: {', '.join(name for name in outcomes if outcomes[name] == outcome)}")
    sys.exit(not set(outcomes.values()) <= {"passed", "left out"})


main()

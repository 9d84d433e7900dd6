"""Runs every benchmark, and exits 1 if any misses its target."""

import argparse
import subprocess
import sys
from pathlib import Path

_STANDALONE = (
    *("latency", "interfaces", "service", "sweep", "graph", "fused", "alternatives"),
    *("compiled", "constrained"),
    *("long_search", "recording", "audit", "retile", "tuning", "calibration"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--answers", type=Path, help="the folder of the vendor's recorded answers")
    parser.add_argument("--timings", type=Path, help="runs.csv, beside the other device timings")
    options = parser.parse_args()
    answers = options.answers
    runs = [[name] for name in _STANDALONE]
    if answers is not None:
        runs.append(["versus_vendor", str(answers), "--picture", "docs/speedup.png"])
    if options.timings is not None:
        runs.append(["accuracy", str(options.timings), "--leave-out"])
        runs.append(["coverage", str(options.timings.with_name("operator_times.csv"))])
    missed = []
    for name, *arguments in runs:
        print(f"## {name}\n", flush=True)
        if subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *arguments]):
            missed.append(name)
        print()
    sys.exit(f"missed a target: {', '.join(missed)}" if missed else 0)


main()

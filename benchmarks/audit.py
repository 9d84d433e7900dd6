"""How long `tiler audit` takes on an operator that it has not seen, once its headers are built."""

import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.report import print_table

EXAMPLE = Path(__file__).parents[1] / "examples" / "gated_silu"
ONE_CASE = ("--shape", "1000003", "--dtype", "float16")


def audit(folder: Path, cache: Path, *flags: str) -> tuple[float, float, str]:
    """The processor seconds of all its processes, the seconds on the clock, and its summary."""

    def used() -> float:
        return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))

    command = [sys.executable, "-m", "tiler", "audit", str(folder), "--soc", "Ascend910B2", *flags]
    environment = {**os.environ, "TILER_CACHE": str(cache)}
    before, start = used(), time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return used() - before, time.perf_counter() - start, done.stdout.splitlines()[-1]


def main() -> None:
    rows, missed = [], False
    with TemporaryDirectory() as scratch:
        # A copy at another path is another operator to the cache.
        for title, copy, flags, target in (
            ("One case, with an empty cache", "first", ONE_CASE, None),
            ("One case of a new operator", "second", ONE_CASE, 3),
            ("The same again", "second", ONE_CASE, None),
            ("A whole audit of a new operator", "third", (), 10),
        ):
            folder = shutil.copytree(EXAMPLE, Path(scratch, copy), dirs_exist_ok=True)
            seconds, clock, summary = audit(folder, Path(scratch, "cache"), *flags)
            rows.append((title, seconds, clock, target or "", summary.partition(": ")[2]))
            missed |= target is not None and min(seconds, clock) > target
    print_table(("Audit", "CPU s", "Clock s", "Target s", "Result"), rows)
    sys.exit(missed)


if __name__ == "__main__":
    main()

"""A sweep's memory as it grows tenfold, and its rate for each core against the library's."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import psutil

import tiler

MOST_GROWTH = 1.2
LEAST_RATE = 0.7
FIRST, STEP = 1000, 37


class Run(NamedTuple):
    wall_s: float
    cpu_s: float  # of all its processes, start-up included
    peak_mb: float  # likewise
    workers: int


def requests(count: int) -> Iterator[dict[str, Any]]:
    for size in range(FIRST, FIRST + STEP * count, STEP):
        yield {
            "kernel": "add_example_v2",
            "soc": "Ascend910B2",
            "shape": [size],
            "dtype": "float32",
        }


def library_seconds(count: int) -> float:
    """CPU seconds for each request, over the same span of sizes as the sweep's."""
    sample = list(requests(count))[::5]
    start = time.process_time()
    for request in sample:
        tiler.solve(**request)
    return (time.process_time() - start) / len(sample)


def source_arguments(source: str, count: int, folder: Path) -> list[str]:
    if source == "ranges":
        shape = f"{FIRST}..{FIRST + STEP * (count - 1)}:{STEP}"
        return f"--kernel add_example_v2 --soc Ascend910B2 --dtype float32 --shape {shape}".split()
    with (path := folder / f"requests.{source}").open("w") as file:
        if source == "csv":
            file.write("kernel,soc,shape,dtype\n")
            file.writelines(",".join(map(str, r.values())) + "\n" for r in requests(count))
        else:
            file.writelines(json.dumps(request) + "\n" for request in requests(count))
    return [str(path)]


def run_sweep(source: str, count: int, folder: Path) -> Run:
    out = folder / f"out.{'csv' if source == 'csv' else 'jsonl'}"
    arguments = [*source_arguments(source, count, folder), "--out", str(out), "--overwrite"]
    command = [sys.executable, "-m", "tiler", "sweep", *arguments, "--check", "none"]
    before, start, peak, workers = os.times(), time.perf_counter(), 0, 1
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as child:
        while child.poll() is None:
            with suppress(psutil.Error):
                parent = psutil.Process(child.pid)
                family = [parent, *parent.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
                workers = max(workers, sum("spawn_main" in str(p.cmdline()) for p in family))
            time.sleep(0.05)
    wall_s, after = time.perf_counter() - start, os.times()
    with out.open() as file:
        if child.returncode or sum(1 for _ in file) != count + (source == "csv"):
            raise SystemExit(f"the sweep of {count} from {source} failed")
    cpu_s = sum(after[2:4]) - sum(before[2:4])
    return Run(wall_s, cpu_s, peak / 1e6, workers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", default=["ranges", "jsonl", "csv"])
    parser.add_argument("--shapes", type=int, default=100_000)
    options = parser.parse_args()
    count, met = options.shapes, True
    for source in options.sources:
        with TemporaryDirectory() as folder:
            small = run_sweep(source, count // 10, Path(folder))
            library_s = library_seconds(count)
            large = run_sweep(source, count, Path(folder))
            library_s = (library_s + library_seconds(count)) / 2
        growth, rate = large.peak_mb / small.peak_mb, library_s * count / large.cpu_s
        met &= growth <= MOST_GROWTH and rate >= LEAST_RATE
        print(
            f"{source}: {count:,} shapes in {large.wall_s:.1f} s on {large.workers} cores\n"
            f"  memory {large.peak_mb:.0f} MB, {growth:.2f}x that for {count // 10:,} "
            f"on {small.workers} cores (at most {MOST_GROWTH})\n"
            f"  rate for each core: {rate:.0%} of the library's {1 / library_s:,.0f} a second by "
            f"CPU time (at least {LEAST_RATE:.0%}), "
            f"{library_s * count / large.wall_s / large.workers:.0%} by the clock"
        )
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()

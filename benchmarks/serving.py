"""Runs a server on a free loopback port, for the benchmarks and the tests."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

TILER_SERVE = (sys.executable, "-m", "tiler", "serve")


class Server(NamedTuple):
    url: str
    process: "subprocess.Popen[bytes]"
    log: Path

    def processes(self) -> list[psutil.Process]:
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self.processes())

    def memory_bytes(self) -> int:
        return sum(process.memory_info().rss for process in self.processes())


@contextmanager
def running(
    command: Sequence[str | Path] = TILER_SERVE, cwd: Path | None = None, **settings: object
) -> Iterator[Server]:
    """`settings` become TILER_ variables, in place of any that are set."""
    environment = {name: text for name, text in os.environ.items() if not name.startswith("TILER_")}
    environment |= {f"TILER_{name.upper()}": str(value) for name, value in settings.items()}
    workers = int(environment.get("TILER_WORKERS", 1))
    with TemporaryDirectory() as folder, (log := Path(folder, "log")).open("wb") as file:
        process = subprocess.Popen(
            [*command, "--port", "0"], cwd=cwd, env=environment, stdout=file, stderr=file
        )
        try:
            yield Server(_url_once_started(process, log, workers), process, log)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()


def _url_once_started(process: "subprocess.Popen[bytes]", log: Path, workers: int) -> str:
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        text = log.read_text()
        found = re.search(r"running on (http://\S+)", text)
        if found and text.count("startup complete") >= workers:
            return found[1]
        time.sleep(0.05)
    raise RuntimeError(f"the server did not start:\n{log.read_text()}")

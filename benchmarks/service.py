"""The service's rate for distinct shapes, against that of an empty FastAPI route. Needs wrk.

Rates are requests for each second of the server's CPU, which other load disturbs least. The
service logs each request, so the target is set against an empty route that does so too.
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from fastapi import FastAPI

from benchmarks.serving import Server, running
from tiler.kernels.catalog import describe_kernels

TARGET = 0.30  # for the vector kernels; the others take milliseconds to solve
VECTOR_KERNELS = ("add_example", "add_example_v2", "dequantize", "elementwise", "expandv")
ROUNDS = 5
_SIZE = 987654321  # stands for the size that wrk counts up
_SCRIPT = """
size = %d
function request()
  size = size + 16
  local body = [==[%s]==] .. size .. [==[%s]==]
  return wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
end
"""

empty_app = FastAPI()


@empty_app.post("/")
async def empty() -> dict[str, str]:
    return {}


def rate(server: Server, path: str, request: dict[str, object], first_size: int) -> float:
    before, _, after = json.dumps(request).partition(str(_SIZE))
    with TemporaryDirectory() as folder:
        script = Path(folder, "requests.lua")
        script.write_text(_SCRIPT % (first_size, before, after))
        started = server.cpu_seconds()
        command = ["wrk", "-t1", "-c16", "-d1", "-s", str(script), server.url + path]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    count = re.search(r"(\d+) requests in", report)
    if count is None or "Non-2xx" in report:
        raise RuntimeError(f"not every request was answered:\n{report}")
    return int(count[1]) / (server.cpu_seconds() - started)


def main() -> int:
    examples = {kernel["name"]: kernel["examples"][0] for kernel in describe_kernels()}
    requests = {name: examples[name] | {"shape": [_SIZE]} for name in VECTOR_KERNELS}
    requests["dequantize"]["shape"] = [144, _SIZE]
    requests["expandv"] |= {"shape": [8, 1], "attrs": {"out_shape": [8, _SIZE]}}
    uvicorn = [sys.executable, "-m", "uvicorn", "benchmarks.service:empty_app"]
    missed = False
    with (
        running() as service,
        running(uvicorn) as logging,
        running([*uvicorn, "--no-access-log"]) as silent,
    ):
        targets = ((service, "/v1/tilings?check=none"), (logging, "/"), (silent, "/"))
        for name, request in requests.items():
            sizes = range(4096, ROUNDS << 20, 1 << 20)
            rounds = [[rate(*target, request, size) for target in targets] for size in sizes]
            ours, theirs, silently = map(median, zip(*rounds, strict=True))
            missed |= ours < TARGET * theirs
            print(
                f"{name:15}{ours:5.0f}/s: {ours / theirs:.0%} of the empty route's {theirs:.0f}/s, "
                f"{ours / silently:.0%} of its {silently:.0f}/s with no log"
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

"""What the checks of retile share."""

import random
import shutil
import subprocess
import sys

import tiler
from tests.source.operators import PROJECT, SOC

HALVE = PROJECT.parent / "halve"
HOST, KERNEL = "op_host/halve.cpp", "op_kernel/halve.cpp"


def run(*arguments, code=0):
    command = [sys.executable, "-m", "tiler", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(code)


def audited(folder, sizes, soc=SOC):
    requests = [{"shape": [n] if isinstance(n, int) else n, "dtype": "float32"} for n in sizes]
    return tiler.audit([folder], soc, requests=requests).answers


def ragged(count, powers=(0, 22)):
    draw = random.Random(7)
    return [int(2 ** draw.uniform(*powers)) for _ in range(count)]


def with_edits(folder, *edits):
    """Halve, with each pair of texts replaced in its host."""
    shutil.copytree(HALVE, folder)
    text = (folder / HOST).read_text()
    for old, new in edits:
        assert text.count(old) == 1
        text = text.replace(old, new)
    (folder / HOST).write_text(text)
    return folder

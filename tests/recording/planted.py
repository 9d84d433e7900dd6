"""Launches the kernel of planted.cpp."""

import re
import struct
from functools import cache
from pathlib import Path

from cost_models.ops import ceil_div, round_up
from cost_models.socs import SOCS, SYSTEM_WORKSPACE_BYTES
from tiler.machine.launch import Launch
from tiler.modelling.dtypes import DTYPES
from tiler.source.recording import Argument, build_kernel

SOURCE = Path(__file__).with_suffix(".cpp")
PLANTS = re.findall(r"\w+", re.search(r"enum Plant : int64_t {(.*?)}", SOURCE.read_text(), re.S)[1])
SOC = SOCS["Ascend910B2"]


@cache
def kernel():
    return build_kernel(f'#include "{SOURCE}"', [], SOC)


def line_of(plant):
    lines = enumerate(SOURCE.read_text().splitlines(), 1)
    return next(number for number, text in lines if re.search(rf"// at .*\b{plant}\b", text))


def launch(
    plant, total=10_003, cores=4, tile=512, *, values=True, y=None, inplace=False, **options
):
    share, float32 = round_up(ceil_div(total, cores), 128), DTYPES["float32"]
    workspace = SYSTEM_WORKSPACE_BYTES + total * (2 if plant == "workspace_too_small" else 4)
    data = struct.pack("4q", PLANTS.index(plant), total, share, tile)
    workspace += 4096 * (plant == "polls")
    initial = 0 if plant == "atomic_sum" else None
    arguments = [
        Argument("x", [total], float32),
        Argument("y", [total], float32, y),
        Argument("z", [total], float32, output=True, initial=initial, inplace=inplace),
    ]
    launched = Launch(ceil_div(total, share), 0, workspace, data)
    return kernel().run(launched, arguments, values=values, **options)

"""Our own operators, in both usual forms."""

import re
import shutil
from pathlib import Path

import pytest

SOC = "Ascend910B2"
EXAMPLES = Path(__file__).parents[2] / "examples"
EXAMPLE = EXAMPLES / "gated_silu"
PROJECT = Path(__file__).parent / "project"

needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")


def place_of(plant):
    """The file and line in PROJECT that are marked `// at PLANT`."""
    for file in sorted(PROJECT.rglob("*.cpp")):
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if re.search(rf"// at {plant}$", line):
                return str(file), number
    raise KeyError(plant)


def edited(folder, to, file, old, new):
    """A copy of `folder` with one edit, and the line of that edit."""
    shutil.copytree(folder, to)
    text = (to / file).read_text()
    assert text.count(old) == 1
    (to / file).write_text(text.replace(old, new))
    return to, text[: text.index(old)].count("\n") + 1

"""What the commands that take many requests share: their input file, and its defaults."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tiler.cli.options import assignments
from tiler.kernels.registry import find_kernel, find_soc
from tiler.modelling.dtypes import parse_dtype
from tiler.modelling.values import list_from_text, parse_integer
from tiler.request import parse_warm, warm_from_text
from tiler.sweep.items import Defaults

Texts = list[str] | None


def defaults_of(
    kernels: Texts,
    socs: Texts,
    dtypes: Texts,
    attrs: Texts,
    pins: Texts,
    max_cores: int | None,
    max_ub_bytes: int | None,
    warm: str | None,
    in_model: bool = False,
) -> Defaults:
    """The options that fill in what a row leaves out."""
    limits = {"max_cores": max_cores, "max_ub_bytes": max_ub_bytes}
    return Defaults(
        _names(kernels, find_kernel),
        _names(socs, find_soc),
        _names(dtypes, parse_dtype),
        dict(assignments("attrs", attrs)),
        {name: list_from_text(text) for name, text in assignments("pin", pins)},
        {key: parse_integer(most, key, 1) for key, most in limits.items() if most is not None}
        | ({} if warm is None else {"warm": parse_warm(warm_from_text(warm))})
        | ({"in_model": True} if in_model else {}),
    )


def _names(texts: Texts, find: Callable[[str], Any]) -> list[str]:
    parts = [part for text in texts or () for part in text.replace("/", ",").split(",")]
    return list(dict.fromkeys(find(part).name for part in parts))


@contextmanager
def rereadable(file: Path | None) -> Iterator[Path]:
    """A pipe is saved first, since its format and its length are read before its rows."""
    if file is not None and file.is_file():
        yield file
        return
    with ExitStack() as stack:
        pipe = sys.stdin.buffer if file is None else stack.enter_context(file.open("rb"))
        saved = Path(stack.enter_context(TemporaryDirectory(prefix="tiler-"))) / "input"
        with saved.open("wb") as stream:
            shutil.copyfileobj(pipe, stream)
        yield saved

"""Holds the reference page to the vocabulary: every word, with exactly its parameters."""

import inspect
import re
from pathlib import Path

import tiler
from tiler import vocabulary as tv

PAGE = (Path(__file__).parent.parent / "docs/vocabulary.md").read_text()
SPANS = re.findall(r"`([^`\n]+)`", PAGE)
# What the page calls an instance, and the members that only tiler itself uses.
OWNERS = {
    "s": (tv.Space, ""),
    "split": (tv.Split, ""),
    "even": (tv.EvenSplit, ""),
    "stages": (tv.Stages, ""),
    "cost": (tv.Cost, ""),
    "dtype": (tv.DType, ""),
    "share": (tv.Share, ""),
    "rows": (tv.Rows, ""),
    "buffer": (tv.Buffer, ""),
    "core": (tv.Core, "record"),
    "machine": (tv.Machine, "trace has_synced locate forget_cores finish"),
    "tensor": (tv.Tensor, "allocate overrun track claim require_unchanged settle require_written"),
    "rates": (tv.rates, ""),
}
MADE_BY_TILER = {"Space", "Soc", "Machine", "Core", "Buffer", "Tensor"}
SET_BY_TILER = {"self", "by_simulation", "opt_in", "sharing", "source_digest", "misspelt"}


def parameters(function):
    return [name for name in inspect.signature(function).parameters if name not in SET_BY_TILER]


def words():
    for name in tv.__all__:
        value = getattr(tv, name)
        ours = getattr(value, "__module__", "").startswith(("tiler", "cost_models"))
        yield name, value if ours and callable(value) and name not in MADE_BY_TILER else None
    for instance, (owner, internal) in OWNERS.items():
        for name in vars(owner).keys() - {*internal.split(), *getattr(owner, "_fields", ())}:
            value = getattr(owner, name)
            if name.startswith("_"):
                continue
            if inspect.ismethod(value):
                yield f"{owner.__name__}.{name}", value
            elif owner is not tv.rates:
                yield f"{instance}.{name}", value if inspect.isfunction(value) else None
            elif getattr(value, "__module__", "") == owner.__name__ and name.islower():
                yield f"rates.{name}", value


def test_the_page_has_every_word_with_its_parameters():
    listed = [re.fullmatch(r"([\w.]+)(?:\((.*)\))?", span) for span in SPANS]
    found = {(m[1], *sorted(re.findall(r"\w+", m[2] or ""))) for m in listed if m}
    wanted = {(name, *sorted(parameters(value) if value else [])) for name, value in words()}
    assert sorted(wanted - found) == []


def test_the_page_has_no_member_that_is_gone():
    for span in SPANS:
        if (named := re.match(r"(\w+)\.(\w+)", span)) and named[1] in OWNERS:
            owner = OWNERS[named[1]][0]
            if not hasattr(owner, named[2]):
                source = "".join(map(inspect.getsource, owner.__mro__[:-1]))
                assert f"self.{named[2]}" in source, span


def test_solves_docstring_has_every_parameter():
    assert re.findall(r"^ +(\w+): ", tiler.solve.__doc__, re.MULTILINE) == parameters(tiler.solve)

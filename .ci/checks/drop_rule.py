"""A pytest plugin that makes every space ignore the rule that DROP_RULE names."""

import os
import sys
from pathlib import Path

from tiler.search.direct import Direct
from tiler.search.point import Point
from tiler.search.tracing import Tracer

ROOT = Path(__file__).resolve().parents[2]
_PLUMBING = ("modelling/space.py", "modelling/derived.py", "search/point.py", "drop_rule.py")


def site(rule):
    """The rule's name, and the line of a model that states it."""
    frame = sys._getframe(2)
    while frame.f_code.co_filename.endswith(_PLUMBING):
        frame = frame.f_back
    file = Path(frame.f_code.co_filename).resolve()
    return f"{rule}@{file.relative_to(ROOT) if file.is_relative_to(ROOT) else ''}:{frame.f_lineno}"


def _without(method, dropped):
    def ignoring(self, rule, *arguments, **keywords):
        if not dropped.startswith(f"{rule}@") or site(rule) != dropped:
            method(self, rule, *arguments, **keywords)

    return ignoring


def pytest_configure():
    for space in (Tracer, Direct, Point):
        for name in ("require", "fits"):
            setattr(space, name, _without(getattr(space, name), os.environ["DROP_RULE"]))

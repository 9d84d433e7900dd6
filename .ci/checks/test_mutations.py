"""Drops each rule of each model in turn; the kernels' own tests must notice."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from drop_rule import ROOT, site

import tiler
from benchmarks.workloads import KERNELS, random_requests
from tiler.search.point import Point
from tiler.solver.building import task_of

TESTS = {"add_example": "add", "add_example_v2": "add"}


class Recorder(Point):
    def __init__(self, choices):
        super().__init__(choices, strict=True)
        self.sites = set()

    def require(self, rule, holds, advice=""):
        self.sites.add(site(rule))


def rules():
    """Each place that states a rule, with the kernels that reach it."""
    found = {}
    for kernel in KERNELS:
        for tiling in tiler.solve_many(random_requests(kernel, 150, most=1 << 30)):
            if isinstance(tiling, tiler.Tiling):
                recorder = Recorder(tiling.choices)
                task_of(tiling.parsed).run(recorder)
                for place in recorder.sites:
                    found.setdefault(place, set()).add(TESTS.get(kernel, kernel))
    return sorted((place, sorted(kernels)) for place, kernels in found.items())


RULES = rules()


@pytest.mark.parametrize(("place", "kernels"), RULES, ids=[place for place, _ in RULES])
def test_some_test_fails_without_the_rule(place, kernels):
    files = [f for kernel in kernels for f in ROOT.glob(f"tests/kernels/test_{kernel}*.py")]
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "drop_rule", "-p", "no:cacheprovider"]
    environment = os.environ | {"DROP_RULE": place, "PYTHONPATH": str(Path(__file__).parent)}
    done = subprocess.run([*command, *files], cwd=ROOT, env=environment, capture_output=True)
    assert done.returncode == pytest.ExitCode.TESTS_FAILED, done.stdout.decode()[-300:]

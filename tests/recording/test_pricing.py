"""What only a kernel that is run from its source pays for."""

import shutil

import pytest

from cost_models.launch import fetch
from cost_models.rates import SMALL_KERNEL_LINES
from cost_models.simulator import simulate
from tests.recording.planted import SOC, SOURCE, launch
from tiler.source.recording.steps import Flag, Loop, Program
from tiler.source.recording.stream import Stream

CALL, WAIT = round(SOC.constants.call_issue_cycles), round(SOC.constants.scalar_wait_cycles)


def cycles(*steps, lines=300):
    simulation = simulate(Stream(1, 0, [Program((0,), (), steps)], lines).trace(SOC), SOC)
    return (simulation.time_us - simulation.launch_us) * SOC.mhz


@pytest.mark.parametrize(("target", "a_pass"), [("mte3", 2 * CALL), ("scalar", 2 * CALL + WAIT)])
def test_a_large_kernel_pays_to_issue_each_flag(target, a_pass):
    flags = tuple(Flag(sets, "vector", target, 0, None) for sets in (True, False))
    assert cycles(Loop(1000, flags), lines=SMALL_KERNEL_LINES) == pytest.approx(0, abs=1e-6)
    assert cycles(Loop(1000, flags)) == pytest.approx(1000 * a_pass)
    assert cycles(*flags * 20) == pytest.approx(cycles(Loop(2, (Loop(10, flags),))))


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_a_kernel_fetches_the_lines_of_its_own_source():
    run = launch("none", values=False)
    lines = run.stream.code_lines
    assert SMALL_KERNEL_LINES < lines < len(SOURCE.read_text().splitlines())
    assert run.trace.fetch_cycles == fetch(SOC, 4, lines, 32) > 0

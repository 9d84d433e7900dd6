"""What only a kernel that is run from its source pays for."""

import shutil

import pytest

from cost_models.launch import SMALL_KERNEL_LINES, fetch
from cost_models.simulator import simulate
from tests.recording.planted import SOC, SOURCE, launch
from tiler.source.recording.places import Places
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


@pytest.mark.parametrize("prefix", ["/usr", "/opt/rh/gcc-toolset-13/root/usr", "/opt/conda/x86_64"])
def test_lines_of_the_standard_library_do_not_count_wherever_it_is(prefix, monkeypatch):
    listing = [
        f"CU: {prefix}/include/c++/13/bits/move.h:",
        "move.h      77   0x42c7   x",
        "/home/my ops/op_kernel/add.h:",
        "add.h       12   0x42d3   x",
        "add.h       12   0x42d7   x",
        "add.h       14   0x42da   x",
        "add.h        -   0x42e6",
    ]
    monkeypatch.setattr(Places, "_binutils", lambda *_: listing)
    assert Places(SOURCE, 0).code_lines == 2

"""The real dequantize kernel, in the 950's register API, against the oracle and our replay."""

from functools import cache
from random import Random

import numpy as np
import pytest
from test_vector_kernels import damaged, oracle_runs, outputs, seeded, solved

from cost_models.simulator import simulate
from tiler.checking import parse_answer, trace_of
from tiler.modelling.dtypes import DTYPES
from tiler.source.recording import Argument, TooLong, build_kernel

UNIT = """
    #include "dequantize_min_first_kernel.h"
    extern "C" void tiler_entry(uint8_t** a) {
        DequantizeMinFirstKernel<ELEMENT, AXES> kernel;
        kernel.Init(a, a + 3, (DequantizeTilingData<AXES>*)a[5]);
        kernel.Process();
    }"""
# The index functions that the kernel's header lacks come with the oracle, and call this.
STOP = """namespace oracle {
    inline void Stop(const char* kind, const char* detail, ...) { tiler::fail(kind, detail); }
}"""
MOST_WITH_VALUES = 1 << 17
# The oracle notes an overrun of a tensor's last block, and lets a register load reach anywhere.
NO_FAULT = {
    *("gm_read_last_block", "gm_write_last_block", "nddma_unaligned"),
    *("ub_load_past_chip", "cores_overlap"),
}


def formula(x, low, high):
    """MIN_FIRST. The zero point is rounded, so only the kernel's own order of steps gives it."""
    bits, span = 8 * x.itemsize, high - low
    step = span * np.float32(1 / (2**bits - 1))
    y = (x.astype(np.float32) + (2 ** (bits - 1) if x.dtype.kind == "i" else 0)) * step + low
    if bits > 8:
        return y
    zero = (low * np.float32(-255) / span).astype(np.float64)
    return y - (low + np.trunc(zero + np.copysign(0.5, zero)) * step)


@pytest.fixture(scope="module")
def run_real(reference, tmp_path_factory):
    """Runs an answer on the real kernel. Gives the run, and whether the oracle would pass it."""
    stand_in = tmp_path_factory.mktemp("dequantize")
    (stand_in / "machine.h").write_text(STOP)

    @cache
    def built(dtype, key, soc):
        folders = ("-I", str(reference / "seeds"), "-idirafter", str(reference / "oracle/include"))
        macros = (f"-DELEMENT={dtype.name}_t", f"-DAXES={4 if key == 1 else 8}")
        return build_kernel(UNIT, [*folders, "-I", str(stand_in), *macros], soc)

    def run(answer):
        request, launch, _ = parse_answer(answer)
        shape, attrs = answer["request"]["shape"], answer["request"]["attrs"]
        rng, float32 = np.random.default_rng(0), DTYPES["float32"]
        values, limits = (
            outputs(answer["request"]) <= MOST_WITH_VALUES,
            np.iinfo(request.dtype.numpy),
        )
        x = rng.integers(limits.min, limits.max, shape, limits.dtype) if values else None
        arguments = [Argument("x", shape, request.dtype, x)]
        for name, bounds in (("min", (-3, -1)), ("max", (1, 3))):
            its_shape = attrs.get(f"{name}_shape", [1])
            ends = rng.uniform(*bounds, its_shape).astype(np.float32) if values else None
            arguments.append(Argument(name, its_shape, float32, ends))
        arguments.append(Argument("y", shape, float32, output=True))
        kernel = built(request.dtype, launch.tiling_key, request.soc)
        ran = kernel.run(launch, arguments, values=values, seconds=2, twice=False)
        passes = {finding.kind for _, finding in ran.found} <= NO_FAULT
        if passes and values:
            passes = np.allclose(ran.outputs["y"], formula(*ran.inputs.values()), 0, 1e-5)
        return ran, passes

    return run


def test_our_answers_are_right_and_take_the_replays_time(run_real, oracle):
    for tiling in solved(seeded("dequantize", 30, 3, 1 << 19)):
        run, passes = run_real(tiling.to_dict())
        assert passes and not run.found and oracle(tiling.to_dict())["ok"], (tiling, run.found)
        replayed = simulate(trace_of(tiling), run.soc).time_us
        assert run.time_us == pytest.approx(replayed, rel=0.1), tiling


def test_we_find_what_the_oracle_finds_in_the_vendors_answers(run_real, oracle, recorded):
    answers = [line for line in recorded("vendor/dequantize.jsonl") if "error" not in line]
    unaligned = []
    for answer in answers:
        if oracle_runs(answer["request"]) and outputs(answer["request"]) <= 1 << 24:
            expected, (run, passes) = oracle(answer, compute=False), run_real(answer)
            assert passes == expected["ok"], (answer["request"], expected, run.found)
            notes = {note["kind"] for note in expected["notes"]}
            assert {warning.kind for warning in run.warnings} == notes, answer["request"]
            unaligned.append("nddma_unaligned" in notes)
    assert len(unaligned) > 50 and any(unaligned)


def test_we_agree_with_the_oracle_on_damaged_answers(run_real, oracle):
    rng, verdicts = Random(5), []
    for tiling in solved(seeded("dequantize", 30, 5, 1 << 14)):
        for _ in range(4):
            answer, damage = damaged(tiling, rng)
            expected = oracle(answer, time_limit=2)
            try:
                run, passes = run_real(answer)
            except TooLong:
                assert not expected["ok"], (tiling, damage)
                continue
            assert passes == expected["ok"], (tiling, damage, expected, run.found)
            verdicts.append(passes)
    assert len(verdicts) // 5 < verdicts.count(False) < len(verdicts)

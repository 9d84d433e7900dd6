"""The real add and expandv kernels, recorded, against the oracle's verdicts and our replays."""

from functools import cache
from random import Random

import numpy as np
import pytest
from test_vector_kernels import damaged, outputs, seeded, solved

from cost_models.simulator import simulate
from tiler.checking import parse_answer, trace_of
from tiler.source.recording import Argument, TooLong, build_kernel

UNITS = {
    "add_example": """
        #include "add_example.h"
        extern "C" void tiler_entry(uint8_t** a) {
            NsAddExample::AddExample<ELEMENT> kernel;
            kernel.Init(a[0], a[1], a[2], (AddExampleTilingData*)a[4]);
            kernel.Process();
        }""",
    "expandv": """
        #include "expandv.h"
        extern "C" void tiler_entry(uint8_t** a) {
            NsExpandv::Expandv<ELEMENT> kernel;
            kernel.Init(a[0], a[1], (ExpandvTilingData*)a[3]);
            kernel.Process();
        }""",
}
ELEMENTS = {"float32": "float", "float16": "half", "bool": "bool"}
MOST_ELEMENTS = {"add_example": 1 << 22, "expandv": 1 << 17}
# The oracle's kinds, and ours for the same mistake. It ends a core at a fault, where we go on.
SAME_FAULT = {
    "wrong_output": {"output_unwritten", "output_depends_on_leftovers"},
    "api_range": {"api_range", "output_unwritten"},  # we let a buffer be empty if it is not used
    "ub_overflow": {"ub_overflow", "ub_past_chip"},
    "copy_misaligned": {"output_unwritten", "output_depends_on_leftovers"},
    "gm_read_out_of_bounds": {"gm_read_out_of_bounds", "gm_read_within_512"},
    "gm_write_out_of_bounds": {"gm_write_out_of_bounds", "gm_write_within_512"},
    "ub_out_of_bounds": {"ub_write_past_buffer", "ub_read_past_buffer", "ub_no_buffer"},
}


@pytest.fixture(scope="module")
def run_real(reference):
    """Runs an answer on the real kernel. Gives the run, and whether its output is right."""

    @cache
    def built(name, dtype, soc):
        element = ELEMENTS.get(dtype.name, f"{dtype.name}_t")
        folders = ("-I", str(reference / "seeds"), "-idirafter", str(reference / "oracle/include"))
        return build_kernel(UNITS[name], [*folders, f"-DELEMENT={element}"], soc)

    def run(answer, values=True):
        request, launch, _ = parse_answer(answer)
        keys = answer["request"]
        name, shape, dtype = keys["kernel"], keys["shape"], request.dtype
        out_shape = keys["attrs"].get("out_shape", shape)
        inputs = [Argument(n, shape, dtype) for n in ("xy" if name == "add_example" else "x")]
        arguments = [*inputs, Argument("out", out_shape, dtype, output=True)]
        ran = built(name, dtype, request.soc).run(launch, arguments, values=values, seconds=1)
        if not (values and ran.stream):
            return ran, True
        x, *y = ran.inputs.values()
        return ran, bool(
            (ran.outputs["out"] == np.broadcast_to(x + y[0] if y else x, out_shape)).all()
        )

    return run


def is_clean(run, right):
    """By the oracle's rules: buffers fit the UB, and only a tensor's last block may be overrun."""
    harmless = {"gm_read_last_block", "gm_write_last_block"}
    kinds = {finding.kind for _, finding in run.found} - {"cores_overlap"}
    slack = [w for w in run.warnings if w.kind == "gm_read_within_512"]
    if slack and all(reads_only_slack(warning) for warning in slack):
        harmless.add("gm_read_within_512")
    return right and kinds <= harmless


def reads_only_slack(warning):
    past, size = (int(word) for word in warning.detail.split() if word.isdigit())
    return size + past <= -(-size // 32) * 32 + 32


@pytest.mark.parametrize("kernel", UNITS)
def test_our_answers_are_right_and_take_the_replays_time(kernel, run_real):
    for tiling in solved(seeded(kernel, 40, 3, MOST_ELEMENTS[kernel])):
        run, right = run_real(tiling.to_dict())
        assert right and run.verdict.ok and not run.verdict.notes, (tiling, run.found)
        assert not run.warnings or tiling.notes, (tiling, run.warnings)
        if kernel == "add_example":  # expandv's replay also prices its scalar arithmetic
            replayed = simulate(trace_of(tiling), run.soc).time_us
            assert run.time_us == pytest.approx(replayed, rel=0.05), tiling


@pytest.mark.parametrize(("kernel", "least_wrong"), [("add_example", 70), ("expandv", 5)])
def test_we_find_what_the_oracle_finds_in_the_vendors_answers(
    kernel, least_wrong, run_real, oracle, recorded
):
    wrong = 0
    for answer in recorded(f"vendor/{kernel}.jsonl"):
        if "error" in answer or outputs(answer["request"]) > 8 * MOST_ELEMENTS[kernel]:
            continue
        values = outputs(answer["request"]) <= MOST_ELEMENTS[kernel]
        expected, (run, right) = oracle(answer, compute=values), run_real(answer, values)
        assert is_clean(run, right) == expected["ok"], (answer["request"], expected, run.found)
        ours = {finding.kind for _, finding in run.found}
        for fault in expected["faults"]:
            assert ours & SAME_FAULT.get(fault["kind"], {fault["kind"]}), (fault, run.found)
        wrong += not expected["ok"]
    assert wrong >= least_wrong


@pytest.mark.parametrize("kernel", UNITS)
def test_we_agree_with_the_oracle_on_damaged_answers(kernel, run_real, oracle):
    rng, verdicts = Random(5), []
    for tiling in solved(seeded(kernel, 40, 5, 1 << 12)):
        for _ in range(3):
            answer, damage = damaged(tiling, rng)
            expected = oracle(answer, time_limit=2)
            try:
                run, right = run_real(answer)
            except TooLong:
                assert not expected["ok"], (tiling, damage)
                continue
            assert is_clean(run, right) == expected["ok"], (tiling, damage, expected, run.found)
            verdicts.append(expected["ok"])
    assert len(verdicts) // 5 < verdicts.count(False) < len(verdicts)

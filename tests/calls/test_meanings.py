"""Each call, from its C++ declaration through its entry in the table to its values."""

import random
import re
import shutil

import numpy as np
import pytest

from cost_models.socs import SOCS
from tests.calls.cases import CASES
from tiler.machine.call import Local
from tiler.machine.check import local_faults
from tiler.machine.execute import Memory, execute
from tiler.machine.faults import Fault, Unsupported
from tiler.machine.launch import Launch
from tiler.machine.price import price
from tiler.machine.table import decode
from tiler.modelling.dtypes import DTYPES
from tiler.source.recording import Argument, build_kernel, records

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")

SOC = SOCS["Ascend910B2"]
ROUNDS = 4
WITHOUT_ENTRY = "CastDeq<uint8_t, int32_t, true>(bits, i, 8);"
SNIPPETS = [*CASES, WITHOUT_ENTRY]
KERNEL = """
using namespace AscendC;
struct tiling::SoftMaxTiling { uint32_t srcM, srcK; };
struct Norm {
    uint32_t bLength = 1, sLength = 2, hLength = 16, originalHLength = 16;
    uint32_t n = 1, g = 2, d = 3, hw = 8, hwAlignSize = 8;
};
template <class T>
LocalTensor<T> tensor(TPipe& pipe, int count) {
    TBuf<TPosition::VECCALC> buffer;
    pipe.InitBuffer(buffer, count * sizeof(T));
    return buffer.Get<T>();
}
extern "C" void tiler_entry(uint8_t** arguments) {
    TPipe pipe;
    GlobalTensor<float> xGm, yGm, zGm;
    xGm.SetGlobalBuffer((float*)arguments[0]);
    yGm.SetGlobalBuffer((float*)arguments[1]);
    zGm.SetGlobalBuffer((float*)arguments[2]);
    auto x = tensor<float>(pipe, 512), y = tensor<float>(pipe, 512);
    auto z = tensor<float>(pipe, 512), t = tensor<float>(pipe, 512);
    auto h = tensor<half>(pipe, 512), g = tensor<half>(pipe, 512);
    auto i = tensor<int32_t>(pipe, 512);
    auto bits = tensor<uint8_t>(pipe, 4096);
    DataCopy(x, xGm, 512), DataCopy(y, yGm, 512), PipeBarrier<PIPE_ALL>();
    Cast(h, x, RoundMode::CAST_NONE, 512), Cast(g, y, RoundMode::CAST_NONE, 512);
    Duplicate(z, 0.f, 512), CreateVecIndex(i, 0, 512);
    switch (*arguments[4]) { CASES }
    PipeBarrier<PIPE_ALL>(), DataCopy(zGm, z, 512);
}
"""


@pytest.fixture(scope="module")
def calls():
    """Each distinct call that the cases have made."""
    seen = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "decode", lambda call, soc: seen.append(call) or decode(call, soc))
        yield seen


@pytest.fixture(scope="module")
def kernel(tmp_path_factory, calls):
    cases = "".join(f"case {n}: {{ {code} }} break;\n" for n, code in enumerate(SNIPPETS))
    source = tmp_path_factory.mktemp("calls") / "calls.cpp"
    source.write_text(KERNEL.replace("CASES", cases))
    return build_kernel(f'#include "{source}"', [], SOC)


def run(kernel, code):
    rng, float32 = np.random.default_rng(0), DTYPES["float32"]
    x, y = rng.uniform(-3, 3, 512).astype("f4"), rng.uniform(0.01, 0.99, 512).astype("f4")
    arguments = [
        Argument("x", [512], float32, x),
        Argument("y", [512], float32, y),
        Argument("z", [512], float32, output=True),
    ]
    launch = Launch(1, 0, 0, bytes([SNIPPETS.index(code)]))
    return x, y, kernel.run(launch, arguments, values=True, twice=False)


@pytest.mark.parametrize("code", CASES)
def test_a_call_computes_what_numpy_does_and_writes_no_more(kernel, code):
    x, y, result = run(kernel, code)
    assert (result.verdict.faults, result.warnings) == ((), ())
    wanted = np.ravel(CASES[code](x, y)).astype(np.float32)
    # Indices are stored as integers, which read as the tiniest floats, and must be exact.
    tiny = np.abs(wanted) < 1e-30
    got = result.outputs["z"]
    np.testing.assert_allclose(got[: len(wanted)], wanted, rtol=1e-4, atol=1e-6)
    assert (got[: len(wanted)][tiny] == wanted[tiny]).all()
    assert not got[len(wanted) :].any()
    assert result.time_us > 0


def test_a_call_without_an_entry_is_named(kernel):
    with pytest.raises(Unsupported, match=r"calls.cpp:\d+: CastDeq is not supported"):
        run(kernel, WITHOUT_ENTRY)


def test_wrong_arguments_give_a_fault_and_never_an_exception(kernel, calls):
    if len(calls) < len(CASES):
        for code in CASES:
            run(kernel, code)
    rng, faults = random.Random(0), 0
    local = {"UB": np.zeros(SOC.ub_bytes, np.uint8), "registers": np.zeros(256, np.uint8)}

    def wrong(value):
        if isinstance(value, Local):
            return value._replace(address=rng.choice([-64, 4, SOC.ub_bytes - 32]), end=SOC.ub_bytes)
        if type(value) is tuple:
            return tuple([wrong(item) for item in value])
        return rng.choice([0, 0, 1, 3, 100, 255, 65535, 2**32 - 1]) if type(value) is int else value

    for call in calls * ROUNDS:
        arguments = list(call.arguments)
        for at in rng.sample(range(len(arguments)), min(rng.randint(1, 2), len(arguments))):
            name, value = arguments[at]
            # The headers set these themselves, or they are of an enum or a bool.
            if not re.search(r"atomic|order|Mode|Type|pattern|\bis[A-Z]|outputLast|int4", name):
                arguments[at] = name, wrong(value)
        try:
            instruction = decode(call._replace(arguments=tuple(arguments)), SOC)
            found = local_faults(instruction, SOC)
            if not all(fault.mild for fault in found):
                raise found[0]
            price(instruction, SOC)
            if not instruction.in_global:
                with np.errstate(all="ignore"):
                    execute(instruction, Memory(local))
        except (Fault, Unsupported):
            faults += 1
    assert faults > len(calls)

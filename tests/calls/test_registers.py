"""The 950's calls, from their C++ to their values, and faults planted in register functions."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from cost_models.socs import SOCS
from tests.calls.register_cases import OUTSIDE_A_SCOPE, STEPS, out
from tiler.machine.faults import Unsupported
from tiler.machine.launch import Launch
from tiler.machine.work import Registers
from tiler.modelling.dtypes import DTYPES
from tiler.source.recording import Argument, TooLong, build_kernel
from tiler.source.recording.steps import Issued, unrolled

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")

SOC = SOCS["Ascend950PR_9599"]
# `end` points just past the last buffer, which fills UB. A warning is in brackets.
PLANTED = {
    out("LoadAlign(c, px + 1)"): "ub_misaligned: LoadAlign reads from byte 4 of UB",
    "for (int i = 0; i < 3; ++i) StoreAlign(pz + 4 * i, a, ten);": "ub_misaligned: StoreAlign",
    out("LoadAlign(c, end - 8)"): "ub_past_chip: LoadAlign reads to byte 254176, 224 B past",
    "LoadAlign(c, end - 16); StoreAlign(pz, c, ten);": "(ub_load_past_chip): LoadAlign reads 192 B",
    out("LoadAlign(c, px + 504)"): "(ub_read_past_buffer): LoadAlign reads 224 B past the end",
    "LoadAlign(c, px + 496); Exp(c, c, all); StoreAlign(pz, c, ten);": "",
    "for (int i = 0; i < 9; ++i) StoreAlign(pz + 64 * i, a, all);": (
        "ub_write_past_buffer: StoreAlign writes 256 B"
    ),
    "for (int i = 0; i < 2; ++i) StoreAlign(pz - 8 * i, a, ten);": (
        "ub_write_past_buffer: StoreAlign writes 32 B before"
    ),
    "StoreAlign(pz + 496, a, ten);": "",
    out("LoadAlign(d, px + 472); Interleave(c, d, d, a)"): "",
    out("LoadAlign(d, px + 472); Interleave(d, c, d, a)"): "(ub_read_past_buffer): LoadAlign",
    "Compares<float, CMPMODE::GT>(m, b, 0, all); StoreAlign(pz + 496, a, m);": (
        "ub_write_past_buffer: StoreAlign writes 192 B"
    ),
    "Compares<float, CMPMODE::GT>(m, b, 0, ten); StoreAlign(pz + 496, a, m);": "",
    "Compares<float, CMPMODE::GT>(m, b, 0, ten); StoreAlign(pz + 1, a, m);": (
        "ub_misaligned: StoreAlign"
    ),
    out("Muls(k, n, 2000, all); Gather(c, px, (U32&)k, all)"): (
        "ub_past_chip: Gather reads byte 504003"
    ),
    "Muls(k, n, 9, all); Scatter(pz, a, (U32&)k, all);": (
        "ub_write_past_buffer: Scatter writes 224 B"
    ),
    "UnalignReg u; StoreUnAlign(pz, a, u, 11);": (
        "unaligned_unpaired: StoreUnAlign has no StoreUnAlignPost after it, so its last 12 B"
    ),
    out("UnalignReg u; LoadUnAlign(c, u, px + 1)"): "unaligned_unpaired: LoadUnAlign has no",
}
LEFTOVERS = out("LoadAlign(c, end - 64)"), out("Add(c, a, d, all)")
RACE = "DataCopy(x, yGm, 512); twice(pz, px);"
SMALL_FLOAT = "RegTensor<fp8_e5m2_t> small; Cast<float, fp8_e5m2_t, exact>(c, small, all);"
ENDLESS = "for (uint16_t i = 0; i < 1 << 16; ++i) Add(c, a, b, all);"
IN_SCOPE = [*STEPS, *PLANTED, *LEFTOVERS, SMALL_FLOAT, ENDLESS]
SNIPPETS = [*IN_SCOPE, *OUTSIDE_A_SCOPE, RACE]
KERNEL = """
using namespace AscendC;
using namespace AscendC::MicroAPI;
using U8 = RegTensor<uint8_t>;
using U16 = RegTensor<uint16_t>;
using U32 = RegTensor<uint32_t>;
constexpr CastTrait exact{RegLayout::ZERO, SatMode::NO_SAT, MaskMergeMode::ZEROING, RoundMode::CAST_RINT};
constexpr CastTrait odd{RegLayout::ONE, SatMode::SAT, MaskMergeMode::ZEROING, RoundMode::UNKNOWN};
constexpr CastTrait floored{RegLayout::UNKNOWN, SatMode::SAT, MaskMergeMode::ZEROING, RoundMode::CAST_FLOOR};
constexpr DivSpecificMode precise{MaskMergeMode::ZEROING, true};
constexpr NdDmaConfig nearest{true, 2, 2};
__simd_vf__ void twice(__ubuf__ float* to, __ubuf__ float* from) {
    RegTensor<float> r;
    MaskReg all = CreateMask<float>();
    LoadAlign(r, from), Add(r, r, r, all), StoreAlign(to, r, all);
}
template <class T>
LocalTensor<T> tensor(TPipe& pipe, int bytes = 2048) {
    TBuf<TPosition::VECCALC> buffer;
    pipe.InitBuffer(buffer, bytes);
    return buffer.Get<T>();
}
extern "C" void tiler_entry(uint8_t** arguments) {
    TPipe pipe;
    GlobalTensor<float> xGm, yGm, zGm;
    xGm.SetGlobalBuffer((float*)arguments[0]);
    yGm.SetGlobalBuffer((float*)arguments[1]);
    zGm.SetGlobalBuffer((float*)arguments[2]);
    auto x = tensor<float>(pipe), y = tensor<float>(pipe), z = tensor<float>(pipe);
    auto halves = tensor<half>(pipe);
    auto rest = tensor<float>(pipe, TOTAL_UB_SIZE - 4 * 2048);
    DataCopy(x, xGm, 512), DataCopy(y, yGm, 512), PipeBarrier<PIPE_ALL>();
    Cast(halves, x, RoundMode::CAST_NONE, 512), Duplicate(z, 0.f, 512);
    Duplicate(rest[rest.GetSize() - 16], 0.f, 16), PipeBarrier<PIPE_ALL>();
    auto px = (float*)x.GetPhyAddr(), py = (float*)y.GetPhyAddr(), pz = (float*)z.GetPhyAddr();
    auto ph = (half*)halves.GetPhyAddr();
    auto pi = (uint32_t*)rest.GetPhyAddr();
    auto end = (float*)pi + rest.GetSize();
    __VEC_SCOPE__ {
        RegTensor<float> a, b, c, d;
        RegTensor<int32_t> n, j, k;
        RegTensor<half> h;
        uint32_t count = 10;
        MaskReg m, all = CreateMask<float>(), ten = UpdateMask<float>(count);
        LoadAlign(a, px), LoadAlign(b, py), Arange(n, 0);
        switch (*arguments[4]) { INSIDE }
    }
    switch (*arguments[4]) { OUTSIDE }
    PipeBarrier<PIPE_ALL>(), DataCopy(zGm, z, 512);
}
"""  # noqa: E501


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    cases = [f"\ncase {n}: {{ {code} }} break;" for n, code in enumerate(SNIPPETS)]
    inside, outside = "".join(cases[: len(IN_SCOPE)]), "".join(cases[len(IN_SCOPE) :])
    source = tmp_path_factory.mktemp("registers") / "registers.cpp"
    source.write_text(KERNEL.replace("INSIDE", inside).replace("OUTSIDE", outside))
    return build_kernel(f'#include "{source}"', [], SOC)


def run(kernel, code, values=True):
    rng, float32 = np.random.default_rng(0), DTYPES["float32"]
    x, y = rng.uniform(-3, 3, 512).astype("f4"), rng.uniform(0.01, 0.99, 512).astype("f4")
    arguments = [
        Argument("x", [512], float32, x if values else None),
        Argument("y", [512], float32, y if values else None),
        Argument("z", [512], float32, output=True),
    ]
    launch = Launch(1, 0, 0, bytes([SNIPPETS.index(code)]))
    return x, y, kernel.run(launch, arguments, values=values)


@pytest.mark.parametrize("code", [*STEPS, *OUTSIDE_A_SCOPE])
def test_a_call_computes_what_numpy_does_and_writes_no_more(kernel, code):
    x, y, result = run(kernel, code)
    assert result.found == []
    wanted, got = (
        np.ravel((STEPS | OUTSIDE_A_SCOPE)[code](x, y)).astype(np.float32),
        result.outputs["z"],
    )
    np.testing.assert_allclose(got[: len(wanted)], wanted, rtol=1e-5, atol=0)
    assert not got[len(wanted) :].any()


@pytest.mark.parametrize("values", [True, False])
@pytest.mark.parametrize("code", PLANTED)
def test_a_planted_fault_is_found_at_its_line(kernel, code, values):
    result = run(kernel, code, values)[2]
    needs_values = re.search("Compares.*496|Gather|Scatter", code)
    if not PLANTED[code] or (needs_values and not values):
        assert result.found == []
        return
    (finding,) = *result.verdict.faults, *result.warnings
    kind = finding.kind if result.verdict.faults else f"({finding.kind})"
    assert f"{kind}: {finding.detail}".startswith(PLANTED[code])
    assert code in Path(finding.file).read_text().splitlines()[finding.line - 1]


@pytest.mark.parametrize("code", LEFTOVERS)
def test_memory_or_a_register_that_was_never_written_shows_in_the_output(kernel, code):
    assert [f.kind for f in run(kernel, code)[2].verdict.faults] == ["output_depends_on_leftovers"]


def test_a_function_races_with_a_copy(kernel):
    (fault,) = run(kernel, RACE, values=False)[2].verdict.faults
    assert fault.kind == "missing_sync" and "VectorFunction reads 256 B" in fault.detail


def test_a_function_is_one_instruction_with_the_work_of_its_steps(kernel):
    (program,) = run(kernel, out("ExpSub(c, a, b, all)"), values=False)[2].stream.programs
    works = [s.instruction.work for s in unrolled(program.steps, 1) if isinstance(s, Issued)]
    assert [work for work in works if isinstance(work, Registers)] == [Registers(64, 4, slow=1)]


def test_what_cannot_be_followed_is_neither_a_pass_nor_a_fault(kernel):
    with pytest.raises(Unsupported, match=r"registers.cpp:\d+: Cast of a register of this type"):
        run(kernel, SMALL_FLOAT)
    with pytest.raises(TooLong):
        run(kernel, ENDLESS, values=False)

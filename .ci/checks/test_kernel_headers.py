"""The core of the kernel headers, each part through a kernel of a few lines."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from cost_models.socs import SOCS, SYSTEM_WORKSPACE_BYTES
from tiler.errors import InvalidRequest
from tiler.machine.launch import Launch
from tiler.modelling.dtypes import DTYPES
from tiler.source.recording import Argument, TooLong, build_kernel, launching
from tiler.source.recording.steps import Issued, unrolled

SOC = SOCS["Ascend910B2"]
UNIT = """
using namespace AscendC;
template <class T> GlobalTensor<T> global(void* at) {
    GlobalTensor<T> tensor;
    return tensor.SetGlobalBuffer((T*)at), tensor;
}
extern "C" void tiler_entry(uint8_t** a) { TPipe pipe; int core = GetBlockIdx(); %s }
"""


def tensor(name, shape, dtype="float32", **how):
    return Argument(name, np.atleast_1d(shape).tolist(), DTYPES[dtype], **how)


def run(body, *arguments, cores=1, values=True, **options):
    launch = Launch(cores, 0, SYSTEM_WORKSPACE_BYTES + 4096, b"")
    return build_kernel(UNIT % body, [], SOC).run(launch, arguments, values=values, **options)


@pytest.mark.parametrize(("c_type", "dtype"), [("half", "float16"), ("bfloat16_t", "bfloat16")])
def test_short_floats_convert_as_numpy_does(c_type, dtype):
    every = np.arange(1 << 16, dtype=np.uint16).view(DTYPES[dtype].numpy).astype(np.float32)
    with np.errstate(all="ignore"):
        ties = (every[:-1] / 2 + every[1:] / 2).astype(np.float32)
        near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
        x = np.concatenate([every, ties, *near, np.float32([65520, 1e9, 1e-30])])
        wanted = x.astype(DTYPES[dtype].numpy).astype(np.float32)
    body = f"for (int i = 0; i < {len(x)}; ++i) ((float*)a[1])[i] = {c_type}(((float*)a[0])[i]);"
    done = run(body, tensor("x", len(x), values=x), tensor("y", len(x), output=True))
    np.testing.assert_array_equal(done.outputs["y"], wanted)


def test_a_list_gives_each_tensors_shape_and_data():
    body = """
        ListTensorDesc list(a[0]);
        TensorDesc<int32_t> desc;
        uint64_t shape[8];
        desc.SetShapeAddr(shape);
        auto y = global<int32_t>(a[1]);
        for (uint32_t i = 0; i < list.GetSize(); ++i) {
            list.GetDesc(desc, i);
            auto x = desc.GetDataObj();
            y.SetValue(2 * i, x.GetSize()), y.SetValue(2 * i + 1, x.GetValue(x.GetSize() - 1));
        }"""
    shapes = [(2, 3), (), (5,)]
    inputs = [
        Argument(f"x{i}", shape, DTYPES["int32"], np.full(shape, 7 + i))
        for i, shape in enumerate(shapes)
    ]
    done = run(body, inputs, tensor("y", 6, "int32", output=True))
    assert (done.found, done.outputs["y"].tolist()) == ([], [6, 7, 1, 8, 5, 9])


POOLS = """
    TBufPool<TPosition::VECCALC> first, second;
    pipe.InitBufPool(first, 256), pipe.InitBufPool(second, 256, first);
    TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> queue;
    for (int pass = 0; pass < 2; ++pass) {
        auto& pool = pass ? second : first;
        pool.InitBuffer(queue, 1, 256);
        auto t = queue.AllocTensor<float>();
        DataCopy(t, global<float>(a[0])[64 * pass], 64), queue.EnQue(t);
        DataCopy(global<float>(a[1])[64 * pass], queue.DeQue<float>(), 64);
        queue.FreeTensor(t);
        %s
    }"""


@pytest.mark.parametrize(("reset", "kinds"), [("pool.Reset();", []), ("", ["missing_sync"])])
def test_pools_that_share_memory_are_ordered_by_reset(reset, kinds):
    done = run(POOLS % reset, tensor("x", 128), tensor("y", 128, output=True))
    assert [fault.kind for fault in done.verdict.faults] == kinds
    np.testing.assert_array_equal(done.outputs["y"], done.inputs["x"])


def test_cores_take_turns_in_order_whichever_starts_first():
    body = """
        auto y = global<int32_t>(a[0]), work = global<int32_t>(a[1]);
        LocalTensor<int32_t> ub(TPosition::VECCALC, 0, 64);
        InitDetermineComputeWorkspace(work, ub), WaitPreBlock(work, ub);
        y.SetValue(0, y.GetValue(0) * 10 + core + 1);
        NotifyNextBlock(work, ub);"""
    done = run(body, tensor("y", 1, "int32", output=True, initial=0), cores=4)
    assert (done.found, done.outputs["y"].tolist()) == ([], [1234])


COPY = """
    TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> queue;
    pipe.InitBuffer(queue, 1, 16384);
    for (int i = 0; i < 8; ++i) {
        auto t = queue.AllocTensor<float>();
        DataCopy(t, global<float>(a[0])[(core * 8 + i) * 4096], 4096), queue.EnQue(t);
        DataCopy(global<float>(a[1])[(core * 8 + i) * 4096], queue.DeQue<float>(), 4096);
        queue.FreeTensor(t);
    }"""


def copied(cores):
    size = cores * 8 * 4096
    return run(COPY, tensor("x", size), tensor("y", size, output=True), cores=cores, values=False)


def test_equal_cores_are_one_program_with_its_loop_folded():
    [program] = copied(48).stream.programs
    assert program.cores == tuple(range(48))
    assert [(b.first.name, b.slots) for b in program.buffers] == [
        ("", 1)
    ]  # its file is not a user's
    copies = [[s for s in unrolled(program.steps, n) if isinstance(s, Issued)] for n in (1, 99)]
    assert len(copies[0]) <= 4 and len(copies[1]) == 16


def test_blocks_beyond_the_chips_cores_wait_for_their_turn():
    assert copied(49).trace.launched_cores == 48
    assert copied(49).time_us > 1.3 * copied(48).time_us


def test_sync_all_needs_every_block_to_be_running():
    [fault] = run("SyncAll();", cores=49).verdict.faults
    assert (fault.kind, "49 cores, where 48 can run" in fault.detail) == ("deadlock", True)


def test_made_up_indices_are_not_blamed_on_the_kernel():
    body = """
        auto index = global<int32_t>(a[1]);
        for (int i = 0; i < 8; ++i) global<float>(a[2]).SetValue(index.GetValue(i), 1);"""
    x, y = tensor("x", 2), tensor("y", 2, output=True)
    done = run(body.replace("GetValue(i)", "GetValue(i) * 200"), x, tensor("i", 8, "int32"), y)
    assert done.verdict.ok
    assert [f.kind for f in (*done.warnings, *done.verdict.notes)] == [
        "output_in_place",
        "needs_values",
    ]
    [fault] = run(body, x, tensor("i", 8, "int32", values=np.full(8, 200)), y).verdict.faults
    assert fault.kind == "gm_write_out_of_bounds"


def test_an_assertion_on_made_up_values_asks_for_real_ones():
    body = "ascendc_assert(global<float>(a[0]).GetValue(0) > 5);"
    with pytest.raises(InvalidRequest, match="give the values of x"):
        run(body, tensor("x", 8))
    assert not run(body, tensor("x", 8), values=False).followed
    assert run(body, tensor("x", 8, values=np.zeros(8))).verdict.faults[0].kind == "assertion"


def test_a_loop_is_a_hang_only_if_it_makes_no_progress():
    x, loop = (
        tensor("x", 1 << 32),
        "for (int64_t i = 0;; i += %d) global<float>(a[0]).SetValue(i, 0);",
    )
    [fault] = run(loop % 0, x, values=False, seconds=0.05).verdict.faults
    assert fault.kind == "hang"
    with pytest.raises(TooLong):
        run(loop % 1, x, values=False, seconds=0.05)


def test_calls_that_all_differ_are_decoded_only_while_the_time_lasts(monkeypatch):
    clock = count()  # a second passes at each look
    monkeypatch.setattr(launching, "time", SimpleNamespace(thread_time=lambda: next(clock)))
    body = """TBuf<> buffer; pipe.InitBuffer(buffer, 64);
        for (int i = 0; i < 5000; ++i) Duplicate(buffer.Get<int32_t>(), i, i == %d ? 64 : 8);"""
    x = tensor("x", 8)
    assert run(body % -1, x, values=False, seconds=100).verdict.ok
    with pytest.raises(TooLong, match="after 3 s"):
        run(body % -1, x, values=False, seconds=3)
    assert run(body % 300, x, values=False, seconds=3).verdict.faults


def test_one_output_of_several_may_be_unused_but_not_all():
    outputs = [tensor(name, 1, output=True) for name in "yz"]
    done = run("global<float>(a[0]).SetValue(0, 1);", *outputs)
    assert done.verdict.ok and [w.kind for w in done.warnings] == ["output_unused"]
    [fault] = run("", *outputs).verdict.faults
    assert "moves no data at all" in fault.detail

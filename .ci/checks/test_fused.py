"""fused's generated Ascend C, built and run as `tiler audit` does, against NumPy and ONNX."""

import json
import warnings

import numpy as np
import pytest
from test_graph import tiled_cases

import tiler
from cost_models.socs import SOCS
from tests.formulas import random_request, tilings_of_every_cut
from tests.graphs import A2, assert_close, kernel_inputs
from tiler.cli import main
from tiler.emit.operator import REQUESTS, emit_kernel, emit_operator
from tiler.kernels.fused.language import reference
from tiler.modelling.dtypes import DTYPES
from tiler.source.recording import Argument, build_kernel
from tiler.source.toolkit import INCLUDE, header_flags, include_line


class Kernels:
    """Many generated kernels in one library, since the compiler is slow to start."""

    def __init__(self, requests, soc=A2):
        self.numbers = {self._key(request): request for request in requests}
        text = include_line(INCLUDE / "kernel_entry.h") + "int key;\n#define TILING_KEY_VAR key\n"
        calls = ""
        for number, (name, request) in enumerate(self.numbers.items()):
            self.numbers[name] = number
            formula = tiler.solve(**request).parsed.problem().kernel.formula
            count = len(formula.inputs) + len(formula.outputs) + 2
            text += f"namespace n{number} {{\n{emit_kernel(request, f'op_n{number}')}}}\n"
            arguments = ", ".join(f"args[{i + 1}]" for i in range(count))
            calls += f"if (((int*)args[0])[0] == {number}) n{number}::op_n{number}({arguments});\n"
        text += 'extern "C" void tiler_entry(uint8_t** args) { key = ((int*)args[0])[1];\n'
        flags = header_flags({"kernel_operator.h": ""})
        self.library = build_kernel(f"#include <cstdint>\n{text}{calls}}}", flags, SOCS[soc])

    @staticmethod
    def _key(request):
        return str((len(request["shape"]), request["dtype"], request["attrs"]))

    def run(self, tiling, inputs):
        problem = tiling.parsed.problem()
        which = np.array([self.numbers[self._key(tiling.request)], tiling.tiling_key], np.int32)
        arguments = [Argument("which", (2,), DTYPES["int32"], which)]
        for x in problem.kernel.formula.inputs:
            arguments.append(Argument(x.name, problem.shape_of(x), x.dtype, inputs[x.name].ravel()))
        for y in problem.kernel.formula.outputs:
            arguments.append(Argument(y.name, problem.shape_of(y), y.dtype, output=True))
        run = self.library.run(tiling.launch, arguments, values=True)
        assert run.verdict.ok and not run.warnings, (tiling.request, run.verdict, run.warnings)
        return run.outputs


@pytest.mark.parametrize("first", [100, 125])
def test_generated_kernels_compute_random_formulas_on_every_cut(first):
    requests = [random_request(seed) | {"soc": A2} for seed in range(first, first + 25)]
    tilings = [tiling for request in requests for tiling in tilings_of_every_cut(request)]
    kernels = Kernels([tiling.request | {"pin": None} for tiling in tilings])
    for tiling in tilings:
        machine, verdict = tiling.replay.run({}, budget=1e9)
        assert verdict.ok, (tiling.request, verdict)
        inputs = {name: tensor.values for name, tensor in machine.inputs.items()}
        formula, got = tiling.parsed.problem().kernel.formula, kernels.run(tiling, inputs)
        wanted = reference.evaluate(formula, tiling.request["shape"], inputs)
        for y, bounded in zip(formula.outputs, wanted, strict=True):
            values = got[y.name].ravel()
            with np.errstate(all="ignore"):
                accepted = reference.accepted(values, bounded, y.dtype)
            assert values.tobytes() == accepted.tobytes(), tiling.request


def test_generated_kernels_give_the_results_of_onnxs_backend_cases():
    cases = [case for case in tiled_cases() if case[2].tiling.request["kernel"] == "fused"]
    assert len(cases) > 300
    kernels, wrong = Kernels([node.tiling.request for _, _, node, _, _ in cases]), []
    for name, model, node, feeds, results in cases:
        inputs = {k: np.asarray(x) for k, x in kernel_inputs(model, node, feeds).items()}
        try:
            with warnings.catch_warnings(action="ignore"):
                for pair in zip(kernels.run(node.tiling, inputs).values(), results, strict=True):
                    assert_close(*pair)
        except AssertionError as fault:
            wrong.append((name, " ".join(str(fault).split())[:300]))
    assert not wrong


@pytest.mark.parametrize(
    ("soc", "shape", "formula", "inputs"),
    [
        (A2, "B,H,S,S", "y = softmax(where(mask, x / 8, -inf), -1)", "x; mask: bool[d0, 1, 1, d3]"),
        (A2, "B,S,P", "int = concat((past[:, 1:], x.T), 1) * d2", "past; x[d2, 3, d0]"),
        (A2, "S", "y = triu(full((d0, d0), -inf), 1)", ""),
        ("Ascend950PR_9599", "B,1000", "y = x * rsqrt(mean(x * x, -1) + 1e-6) * g", "x; g[1000]"),
    ],
)
def test_an_emitted_operator_passes_audit_with_the_librarys_bytes(
    soc, shape, formula, inputs, tmp_path
):
    folder, attrs = tmp_path / "op", ["--attr", f"formula={formula}", "--attr", f"inputs={inputs}"]
    request = ["fused", "--soc", soc, "--shape", shape, "--dtype", "float16", *attrs]
    with pytest.raises(SystemExit, match="0"):
        main(["emit", *request, "--name", "my_op", "--out", str(folder)])
    assert "compiler has not seen" in (folder / "op_kernel" / "my_op.cpp").read_text()
    lines = [json.loads(line) for line in (folder / REQUESTS).read_text().splitlines()]
    report = tiler.audit(folder, soc, requests=lines, strict=True)
    assert report.ok, (report.faults, report.failures)
    assert len(report.answers) == len(lines) >= 3
    for answer in report.answers:
        sizes = np.frombuffer(answer.launch.data, np.int64, shape.count(",") + 1).tolist()
        texts = {"formula": formula, "inputs": inputs}
        assert answer.launch == tiler.solve("fused", soc, sizes, "float16", texts).launch


def test_a_generated_softmax_streams_long_rows():
    request = {"kernel": "fused", "soc": A2, "shape": [3, 70_001], "dtype": "float32"}
    request["attrs"] = {"formula": "y = softmax(x, -1)"}
    kernels = Kernels([tiler.solve(**request).request])
    x = np.random.default_rng(0).normal(0, 3, (3, 70_001)).astype(np.float32)
    x[0, :60_000] = -np.inf
    for cores in (1, 6):
        y = kernels.run(tiler.solve(**request, max_cores=cores), {"x": x})["y"]
        assert_close(y, np.exp(x) / np.exp(x).sum(-1, keepdims=True))


def test_audit_prices_a_second_pass_as_the_replay_does(tmp_path):
    request = {"kernel": "fused", "soc": A2, "shape": [48, 100_000], "dtype": "float32"}
    request["attrs"] = {"formula": "y = x / sum(x, -1)"}
    for path, text in emit_operator(request).items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    (answer,) = tiler.audit(tmp_path, A2, request["shape"], "float32").answers
    assert answer.time_us == pytest.approx(tiler.solve(**request).cost.time_us, rel=0.1)

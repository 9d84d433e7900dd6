"""Small ONNX models, and a run of a tiled node beside ONNX's reference evaluator."""

import re

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tiler
from tiler.emit.pattern import Pattern
from tiler.kernels.elementwise import apply
from tiler.operators.sizes import value_of

A2, A5 = "Ascend910B2", "Ascend950PR_9599"


def typed(name, dtype, shape):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def model_of(nodes, inputs, constants=None, outputs=None, opset=21, **options):
    """`inputs` are value infos. The output is the last node's, with no type unless given."""
    stored = [numpy_helper.from_array(np.asarray(v), k) for k, v in (constants or {}).items()]
    outputs = outputs or [helper.make_empty_tensor_value_info(nodes[-1].output[0])]
    graph = helper.make_graph(nodes, "test", inputs, outputs, stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], **options)


def one_node(op, feeds, constants=None, order=None, opset=21, **attributes):
    node = helper.make_node(op, order or [*feeds, *(constants or {})], ["out"], **attributes)
    inputs = [typed(name, value.dtype, value.shape) for name, value in feeds.items()]
    return model_of([node], inputs, constants, opset=opset)


def parsed(text, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> {text}')


def random(shape, dtype="float32", seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind in "iu":
        return rng.integers(max(np.iinfo(dtype).min, -120), 120, shape).astype(dtype)
    return np.asarray(rng.uniform(0.1, 0.9, shape)).astype(dtype)


def kernel_inputs(model, node, feeds):
    """The node's inputs, under the kernel's names for them."""
    values = _values(model, feeds)
    return {ours: values[theirs] for ours, theirs in node.inputs.items()}


def _values(model, feeds):
    return {t.name: numpy_helper.to_array(t) for t in model.graph.initializer} | feeds


def replayed(model, node, feeds):
    """The only node's results by our replay, with its tensors passed as the answer says."""
    values, inputs = _values(model, feeds), kernel_inputs(model, node, feeds)
    tiling, request = node.tiling, node.tiling.request
    if request["kernel"] == "elementwise":
        return [_by_tiles(model, tiling, node.inputs.values(), values)]
    if request["kernel"] == "dequantize":
        operands = [values[name] for name in model.graph.node[0].input[1:] if name]
        inputs |= _ranges(tiling, *operands)
    if request["kernel"] == "stft":
        inputs["x"] = inputs["x"].view(np.complex64)
    if "bias" in inputs:
        inputs["bias"] = inputs["bias"].astype(np.float32)
    result, *others = tiler.execute(tiling, **inputs).values()
    if request["kernel"] == "stft":
        result = result.reshape(request["shape"][0], request["attrs"]["n_fft"], -1).swapaxes(1, 2)
        result = np.stack([result.real, result.imag], -1)
    return [result, *others]


def _by_tiles(model, tiling, names, values):
    evaluator = ReferenceEvaluator(model)

    def formula(*tiles):
        return evaluator.run(None, values | dict(zip(names, tiles, strict=True)))[0]

    return apply(tiling, formula, *(values[name] for name in names))


def _ranges(tiling, scale, zero_point=0):
    """By the formula in the answer's note, so that the note is what is tested."""
    note = tiling.notes[-1].partition(";")[0].replace("2^31", "2.0**31")
    ranges = {"scale": np.ravel(scale), "zero_point": np.ravel(zero_point).astype(np.float32)}
    ranges["min_range"] = 0 * ranges["scale"]
    for name, formula in re.findall(r"(\w+_range) = (.+?)(?:,| and|$)", note):
        ranges[name] = eval(formula, ranges.copy())
    return {name: ranges[name].astype(np.float32) for name in ("min_range", "max_range")}


def assert_close(ours, expected):
    """Equal but for rounding, which is relative to the largest value."""
    assert ours.dtype == expected.dtype
    tolerance = {"float32": 1e-5, "float16": 4e-3, "bfloat16": 3e-2}.get(expected.dtype.name, 0)
    ours, expected = (np.ravel(values).astype(np.float64) for values in (ours, expected))
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerance * largest)


def assert_matches_onnx(model, soc, feeds, **options):
    *_, node = tiler.graph(model, soc, **options)
    assert node.skipped is None
    assert_close(replayed(model, node, feeds)[0], ReferenceEvaluator(model).run(None, feeds)[0])
    return node.tiling.request


def assert_each_node_matches_onnx(model, feeds, dims):
    """Runs each distinct request, static and dynamic, on the tensors that the model has there."""
    with np.errstate(all="ignore"):
        values = ReferenceEvaluator(model).run(None, feeds, intermediate=True)
    ran = {}
    for node in (*tiler.graph(model, A2, dims), *tiler.graph(model, A2)):
        if (tiling := node.tiling) is None and node.dynamic:
            sizes = [value_of(size, dims) for size in node.dynamic.sizes.values()]
            tiling = tiler.solve(**Pattern.parse(node.dynamic.keys).at(sizes).to_dict())
        if tiling and ran.setdefault(tiling.parsed, node) is node:
            inputs = {ours: values[theirs] for ours, theirs in node.inputs.items()}
            names = filter(None, model.graph.node[node.index].output)
            for result, name in zip(tiler.execute(tiling, **inputs).values(), names, strict=True):
                assert_close(result, np.asarray(values[name]))
    return len(ran)

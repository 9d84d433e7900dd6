"""Requests for the kernels that do one operator each."""

from collections.abc import Mapping
from math import prod
from typing import Any

from tiler.modelling.shapes import require_broadcast
from tiler.operators.call import Call, Match, require, shown_shape
from tiler.operators.pointwise import scale_shape


def plain_add(call: Call, kernel: str = "add_example_v2") -> Match:
    require((len(call.inputs), len(call.outputs)) == (2, 1), f"{kernel} adds two tensors into one")
    x, y, z = call.input(0), call.input(1), call.output
    same = prod(x.shape) == prod(y.shape) == prod(z.shape)
    require(same, f"its tensors differ in size, and {kernel} does not broadcast")
    require(x.dtype == y.dtype == z.dtype, f"{kernel} does not mix dtypes")
    return Match(kernel, z.shape, z.dtype, {}, {"x": 0, "y": 1})


def expandv(call: Call) -> Match:
    x, y = call.input(0), call.output
    require(x.dtype == y.dtype, "expandv does not change the dtype")
    require_broadcast("shapes", x.shape, y.shape)
    # The output's shape, not the target, which may have a 1 or no dimension where x has more.
    return Match("expandv", x.shape, x.dtype, {"out_shape": list(y.shape)}, {"x": 0})


def cumsum(call: Call) -> Match:
    x = call.input(0)
    require(x[:2] == call.output[:2], "cumsum keeps its input's shape and dtype")
    attrs: dict[str, Any] = {"axis": 0} if len(x.shape) == 1 else {}
    if not call.profiled:
        axes = call.axes("axis", len(x.shape), 1) or []
        require(len(axes) == 1, "its axis is not one number")
        attrs = {"axis": axes[0]} | {f: call.attrs.get(f, 0) for f in ("exclusive", "reverse")}
    return Match("cumsum", *x[:2], attrs, {"x": 0}, lacking=("axis", "exclusive", "reverse"))


def stft(call: Call) -> Match:
    return _profiled_stft(call) if call.profiled else _onnx_stft(call)


def _onnx_stft(call: Call) -> Match:
    (shape, dtype, _), window = call.input(0), call.optional(2)
    wanted = "a complex signal, [batch, length, 2]"
    require(shape[2:] == (2,), f"stft takes {wanted}, not {shown_shape(shape)}")
    require(dtype == "float32", f"stft takes pairs of float32, not of {dtype}")
    onesided = call.attrs.get("onesided", 1)
    require(not onesided, "stft gives every bin, but onesided is 1 (which is ONNX's default)")
    is_flat = window is None or (window.value is not None and (window.value == 1).all())
    require(is_flat, "stft applies no window, and this one is not a constant of ones")
    lengths = call.sizes("frame_length", 3) or [prod(window.shape) if window else shape[1]]
    steps = call.sizes("frame_step", 1) or []
    require(len(lengths) == len(steps) == 1, "its frame_step or frame_length is not one number")
    call.notes.append(
        "y is [batch, bins, frames]: swap its last two axes for ONNX's [batch, frames, bins, 2]"
    )
    attrs = {"n_fft": lengths[0], "hop_length": steps[0]}
    return Match("stft", shape[:2], "complex64", attrs, {"x": 0})


def _profiled_stft(call: Call) -> Match:
    x, y = call.input(0), call.output
    require(x.dtype == y.dtype == "complex64", "stft is from complex64 to complex64")
    require(all(len(t.shape) > 1 for t in call.inputs[1:] if t), "stft applies no window")
    fits = len(x.shape) <= 2 and len(y.shape) == len(x.shape) + 1 and x.shape[:-1] == y.shape[:-2]
    require(fits, "stft is from [batch, length] to [batch, bins, frames]")
    length, (n_fft, frames) = x.shape[-1], y.shape[-2:]

    def objection(attrs: Mapping[str, Any]) -> str | None:
        hop = attrs["hop_length"]
        if isinstance(hop, int) and hop > 0 and (length - n_fft) // hop + 1 != frames:
            return f"attrs.hop_length: {hop} does not give the profile's {frames} frames"
        return None

    shape, lacking = (prod(x.shape[:-1]), length), ("hop_length", "normalized")
    return Match("stft", shape, x.dtype, {"n_fft": n_fft}, lacking=lacking, objection=objection)


def dequantize(call: Call) -> Match:
    x = call.input(0)
    require(call.output[:2] == (x.shape, "float32"), "dequantize gives float32 of x's shape")
    if not call.profiled:
        return _dequantize_linear(call)
    low, high = call.input(1), call.input(2)
    require(low.dtype == high.dtype == "float32", "dequantize takes float32 ranges")
    attrs = {"min_shape": list(low.shape), "max_shape": list(high.shape)}
    return Match("dequantize", x.shape, x.dtype, attrs, lacking=("mode",))


def _dequantize_linear(call: Call) -> Match:
    (shape, dtype, _), zero = call.input(0), call.optional(2)
    require(not call.attrs.get("block_size"), "dequantize has no blocked scales")
    ranges = scale_shape(call)
    alike = zero is None or prod(zero.shape) in (1, prod(ranges))
    require(alike, "its zero point and its scale differ in shape")
    if dtype == "int32":
        is_zero = zero is None or (zero.value is not None and not zero.value.any())
        require(is_zero, "for int32 the zero point must be a constant 0")
        mode, formula = "SCALED", "max_range = scale * 2^31, and min_range is not read"
    else:
        call.notes.append("x at its zero point gives 0 only to within rounding; `fused` is exact")
        offset = "(zero_point + 128)" if dtype == "int8" else "zero_point"
        mode = "MIN_COMBINED"
        formula = f"min_range = -{offset} * scale and max_range = min_range + 255 * scale"
    call.notes.append(f"{formula}; both are float32{shown_shape(ranges)}")
    attrs = {"min_shape": ranges, "max_shape": ranges, "mode": mode}
    return Match("dequantize", shape, dtype, attrs, {"x": 0})

"""Matrix products, as requests for `matmul` and `batch_matmul`."""

from math import prod

from tiler.modelling.shapes import merged_view, require_broadcast
from tiler.operators.call import Call, Match, Shape, require, shown_shape


def product(call: Call) -> Match:
    """MatMul, Gemm and the vendor's. `transA` and `transB` say how the operands are stored."""
    a, b, c = call.input(0), call.input(1), call.output
    output = "int32" if a.dtype == "int8" else a.dtype
    require((b.dtype, c.dtype) == (a.dtype, output), f"matmul of {a.dtype} gives {output}")
    require(a.shape and b.shape and not any(call.inputs[3:]), "matmul takes matrices and a bias")
    alpha = call.attrs.get("alpha", 1.0)
    require(alpha == 1, f"matmul does not scale its product, but alpha is {alpha}")
    # A vector is a row on the left and a column on the right.
    left = a.shape if len(a.shape) > 1 else (1, *a.shape)
    right = b.shape if len(b.shape) > 1 else (*b.shape, 1)
    if call.profiled:
        flags = _profiled_flags(call, left, right)
    else:
        flags = {
            "transpose_a": bool(call.attrs.get("transA")) and len(a.shape) > 1,
            "transpose_b": bool(call.attrs.get("transB")) and len(b.shape) > 1,
        }
    m, k = left[-2:][:: -1 if flags.get("transpose_a") else 1]
    depth, n = right[-2:][:: -1 if flags.get("transpose_b") else 1]
    rank = max(len(left), len(right)) - 2
    require(k == depth, "its shapes are not a matrix product")
    batches = [left[:-2], right[:-2]]
    for batch in batches:
        require_broadcast("shapes", batch, c.shape[:rank])
    require(prod(c.shape) == prod(c.shape[:rank]) * m * n, "its shapes are not a matrix product")

    inputs = {"a": 0, "b": 1} | ({"bias": 2} if _has_bias(call, n) else {})
    attrs = {**flags, "bias": "bias" in inputs}
    found = Match(
        "matmul", (m, n, k), a.dtype, attrs, inputs, lacking=("transpose_a", "transpose_b")
    )
    if prod(c.shape[:rank]) == 1:
        return found
    if prod(right[:-2]) == 1 and flags.get("transpose_a") is False:  # one tall matrix
        return found._replace(shape=(prod(left[:-1]), n, k))
    view = merged_view(c.shape[:rank], batches)
    broadcast = {
        f"broadcast_{name}": [axis for axis, varies in enumerate(axes) if not varies]
        for name, axes in zip("ab", view.varies, strict=True)
    }
    return found._replace(
        kernel="batch_matmul", shape=(*view.sizes, m, n, k), attrs=attrs | broadcast
    )


def _profiled_flags(call: Call, left: Shape, right: Shape) -> dict[str, bool]:
    """The transposes that the shapes show. A square operand looks the same either way."""
    require(len(call.output.shape) > 1, "matmul takes matrices")
    m, n = call.output.shape[-2:]
    k = prod(left[-2:]) // m
    flags = {}
    for name, stored, plain in (("transpose_a", left, (m, k)), ("transpose_b", right, (k, n))):
        require(stored[-2:] in (plain, plain[::-1]), "its shapes are not a matrix product")
        if plain[0] != plain[1] or k == 1:
            flags[name] = stored[-2:] != plain
    return flags


def _has_bias(call: Call, n: object) -> bool:
    bias, beta, dtype = call.optional(2), call.attrs.get("beta", 1.0), call.input(0).dtype
    if bias is None or not beta:
        return False
    require(beta == 1, f"matmul does not scale its bias, but beta is {beta}")
    is_row = prod(bias.shape) == prod(bias.shape[-1:]) == n
    require(is_row, f"matmul's bias is one row of {n}, but C is {shown_shape(bias.shape)}")
    sums = "int32" if dtype == "int8" else "float32"
    require(bias.dtype in (sums, call.output.dtype), f"matmul's bias is not {bias.dtype}")
    if bias.dtype != sums:
        call.notes.append(f"the kernel's bias is {sums}: convert C from {bias.dtype}")
    return True

"""A Llama-style decoder with a cache of keys and values, in the idioms of PyTorch's exporter.

Its weights are inputs, so it has none. Its dimensions are `batch`, `sequence` and `past`, and
`total`, which must be the sum of the last two.
"""

import onnx

_CONSTANTS = """
int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] at0 = {0}, int64[1] at1 = {1},
int64[1] at2 = {2}, int64[2] at12 = {1, 2}, int64[1] last = {-1}, int64[1] end = {2147483647},
int64[1] half = {32}, int64[1] head = {64}, int64[1] groups = {4}, int64[1] heads = {32},
float square = {2}, float unit = {1}, float eps = {0.00001}, float scale = {0.35355},
float nothing = {0}, float never = {-3.4e38}
"""
_START = """
x0 = Gather(embedding, input_ids)
sizes = Shape(input_ids)
b = Gather(sizes, zero)
s = Gather(sizes, one)
bs = Unsqueeze(b, at0)
ss = Unsqueeze(s, at0)
cached = Shape(past_k0)
p = Gather(cached, two)
t = Add(p, s)
ts = Unsqueeze(t, at0)
positions = Range(p, t, one)
columns = Range(zero, t, one)
rows = Unsqueeze(positions, at1)
causal = LessOrEqual(columns, rows)
given = Cast<to = 9>(attention_mask)
padding = Unsqueeze(given, at12)
seen = And(causal, padding)
mask = Where(seen, nothing, never)
steps = Cast<to = 1>(rows)
angles = MatMul(steps, frequencies)
both = Concat<axis = -1>(angles, angles)
cos = Cos(both)
sin = Sin(both)
by_head = Concat<axis = 0>(bs, ss, last, head)
flat = Concat<axis = 0>(bs, ss, last)
wanted = Concat<axis = 0>(bs, last, groups, ts, head)
rank = Shape(wanted)
ones = ConstantOfShape<value = int64[1] {1}>(rank)
kept = Mul(ones, last)
is_kept = Equal(wanted, kept)
grouped = Where(is_kept, ones, wanted)
all_heads = Concat<axis = 0>(bs, heads, ts, head)
"""


def _norm(x: str, y: str) -> str:
    return f"""
{y}_squared = Pow({x}, square)
{y}_mean = ReduceMean<axes = [-1]>({y}_squared)
{y}_shifted = Add({y}_mean, eps)
{y}_root = Sqrt({y}_shifted)
{y}_inverse = Div(unit, {y}_root)
{y}_scaled = Mul({x}, {y}_inverse)
{y} = Mul({y}_gamma, {y}_scaled)"""


def _heads(y: str, *, turned: bool) -> str:
    text = f"""
{y}_flat = MatMul(a#, {y}_weight)
{y}_split = Reshape({y}_flat, by_head)
{y} = Transpose<perm = [0, 2, 1, 3]>({y}_split)"""
    return (
        text
        + turned
        * f"""
{y}_low = Slice({y}, at0, half, last)
{y}_high = Slice({y}, half, end, last)
{y}_negated = Neg({y}_high)
{y}_swapped = Concat<axis = -1>({y}_negated, {y}_low)
{y}_cos = Mul({y}, cos)
{y}_sin = Mul({y}_swapped, sin)
{y}_turned = Add({y}_cos, {y}_sin)"""
    )


def _cached(y: str, new: str) -> str:
    return f"""
present_{y} = Concat<axis = -2>(past_{y}, {new})
{y}_single = Unsqueeze(present_{y}, at2)
{y}_repeated = Expand({y}_single, grouped)
{y}_all = Reshape({y}_repeated, all_heads)"""


_LAYER = f"""{_norm("x#", "a#")}
{_heads("q#", turned=True)} {_heads("k#", turned=True)} {_heads("v#", turned=False)}
{_cached("k#", "k#_turned")} {_cached("v#", "v#")}
keys# = Transpose<perm = [0, 1, 3, 2]>(k#_all)
left# = Mul(q#_turned, scale)
right# = Mul(keys#, scale)
scores# = MatMul(left#, right#)
masked# = Add(scores#, mask)
weights# = Softmax<axis = -1>(masked#)
is_nan# = IsNaN(weights#)
safe# = Where(is_nan#, nothing, weights#)
mixed# = MatMul(safe#, v#_all)
merged# = Transpose<perm = [0, 2, 1, 3]>(mixed#)
joined# = Reshape(merged#, flat)
o# = MatMul(joined#, o#_weight)
h# = Add(x#, o#) {_norm("h#", "f#")}
gate# = MatMul(f#, gate#_weight)
opening# = Sigmoid(gate#)
active# = Mul(gate#, opening#)
up# = MatMul(f#, up#_weight)
inner# = Mul(active#, up#)
down# = MatMul(inner#, down#_weight)
x@ = Add(h#, down#)
"""
_LAYER_INPUTS = """,
float[batch, 8, past, 64] past_k#, float[batch, 8, past, 64] past_v#,
float[2048] a#_gamma, float[2048] f#_gamma, float[2048, 2048] q#_weight, float[2048, 512] k#_weight,
float[2048, 512] v#_weight, float[2048, 2048] o#_weight, float[2048, 8192] gate#_weight,
float[2048, 8192] up#_weight, float[8192, 2048] down#_weight"""


def decoder(layers: int) -> onnx.ModelProto:
    """With the sizes of Llama 3.2 1B, which has 16 layers."""

    def each(text: str) -> str:
        return "".join(text.replace("#", str(i)).replace("@", str(i + 1)) for i in range(layers))

    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 17]>
decoder (int64[batch, sequence] input_ids, int64[batch, total] attention_mask,
    float[128256, 2048] embedding, float[1, 32] frequencies, float[2048] out_gamma
    {each(_LAYER_INPUTS)}) => (float[batch, sequence, 128256] logits) <{_CONSTANTS}> {{
{_START} {each(_LAYER)} {_norm(f"x{layers}", "out")}
tied = Transpose<perm = [1, 0]>(embedding)
logits = MatMul(out, tied)
}}""")

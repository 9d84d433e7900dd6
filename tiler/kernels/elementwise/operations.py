"""Ascend C's vector calls, each with the cost of a repeat relative to Add's.

The first four groups follow the vendor's fits for architecture 2201 (pto-isa@3186c38 and
ge@3387edc), with like calls assumed alike. The last two groups are library
routines of several calls; their weights are assumed.
"""

_GROUPS = {
    0.5: "Abs Adds Cast Duplicate LeakyRelu Maxs Mins Muls Not Reciprocal Relu Rsqrt "
    "ShiftLeft ShiftRight",
    1.0: "Add And Axpy Compare CompareScalar Exp Ln Log Max Min Mul Or Select Sqrt Sub",
    2.0: "Div",
    6.0: "Gather",
    4.0: "Ceil Floor Round Sigmoid Sign Silu Trunc Xor",
    12.0: "Acos Asin Atan Cos Cosh Erf Fmod Gelu Power Sin Sinh Tan Tanh",
}
WEIGHTS = {name: weight for weight, names in _GROUPS.items() for name in names.split()}

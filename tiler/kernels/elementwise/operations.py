"""The vector calls that a request may list, each with the cost of a repeat relative to Add's."""

from tiler.machine.api import ENTRIES

_NAMES = (
    "Abs Adds Cast Duplicate LeakyRelu Maxs Mins Muls Not Reciprocal Relu Rsqrt ShiftLeft "
    "ShiftRight Add And Axpy Compare CompareScalar Exp Ln Log Max Min Mul Or Select Sqrt Sub Div "
    "Gather Ceil Floor Round Sigmoid Sign Silu Trunc Xor Acos Asin Atan Cos Cosh Erf Fmod Gelu "
    "Power Sin Sinh Tan Tanh"
)
WEIGHTS = {name: float(sum(ENTRIES[name].weights)) for name in _NAMES.split()}

"""Writes a request for `fused`: the formula's sizes, inputs and outputs."""

from collections.abc import Sequence
from math import isnan, prod

from tiler.operators.call import Call, Match, Shape, Tensor, require, shown_shape
from tiler.operators.sizes import Size

ROUNDS_INTEGERS = "its integers would be computed in float32, which has too few digits"


class Formula:
    """Sizes stand in the request's shape alone, so one generated kernel serves all of them."""

    def __init__(self, call: Call, shape: Shape) -> None:
        self._call = call
        self._sizes = list(shape or (1,))
        self._rank = len(self._sizes)
        self._inputs: dict[str, tuple[int, str, list[str]]] = {}

    def size(self, size: Size, axis: int | None = None) -> str:
        """The formula's name for a size, which is that of `axis` if they are equal."""
        if size in (0, 1):
            return str(size)
        if axis is not None and 0 <= axis < self._rank and self._sizes[axis] == size:
            return f"d{axis}"
        if size not in self._sizes:
            self._sizes.append(size)
        return f"d{self._sizes.index(size)}"

    def offset(self, index: Size) -> str:
        """The text for an index. A shape cannot hold 0, so a dynamic index goes there plus 1."""
        return self.size(index) if isinstance(index, int) else f"{self.size(index + 1)} - 1"

    def dims(self, shape: Shape) -> list[str]:
        """Aligned from the right with the request's axes."""
        return [self.size(size, axis) for axis, size in enumerate(shape, self._rank - len(shape))]

    def tuple_of(self, shape: Shape) -> str:
        return f"({', '.join(self.dims(shape or (1,)))},)"

    def read(self, position: int, name: str = "x", shape: Shape | None = None) -> str:
        """Declares an input, perhaps under another `shape` with the same bytes."""
        tensor = self._call.input(position)
        if shape is not None:
            fits = prod(shape) == prod(tensor.shape)
            require(fits, f"its input {position} is not {shown_shape(shape)}")
        shape = tensor.shape if shape is None else shape
        self._inputs[name] = position, tensor.dtype, self.dims(shape or (1,))
        return name

    def operand(self, position: int, name: str, shape: Shape | None = None) -> str:
        """As `read`, but a constant of one element is written as a number."""
        return _number(self._call.input(position)) or self.read(position, name, shape)

    def match(self, text: str, outputs: Sequence[str] = ("y",), *, is_copy: bool = False) -> Match:
        """`outputs` name the call's outputs in order; those that it leaves out are not written."""
        extra = any(self._call.outputs[len(outputs) :])
        require(not extra, f"no kernel gives more than {len(outputs)} of its outputs")
        dtype = next((d for _, d, _ in self._inputs.values()), self._call.output.dtype)
        whole = [self.size(size, axis) for axis, size in enumerate(self._sizes)]
        declared = [
            name
            + (f": {own}" if own != dtype else "")
            + ("" if dims == whole else f"[{', '.join(dims)}]")
            for name, (_, own, dims) in self._inputs.items()
        ]
        written = zip(outputs, self._call.outputs, strict=False)
        attrs = {
            "formula": text,
            "inputs": "; ".join(declared),
            "outputs": "; ".join(f"{name}: {out.dtype}" for name, out in written if out),
        }
        places = {name: position for name, (position, _, _) in self._inputs.items()}
        return Match("fused", tuple(self._sizes), dtype, attrs, places, is_copy=is_copy)


def literal(value: object) -> str:
    """A number as a formula writes it."""
    require(isinstance(value, int | float), f"{value!r} is not a number")
    return f"({value!r})" if str(value).startswith("-") else repr(value)


def _number(tensor: Tensor) -> str | None:
    if tensor.value is None or tensor.value.size != 1:
        return None
    value = float(tensor.value.item()) if "float" in tensor.dtype else tensor.value.item()
    return literal(value) if isinstance(value, int | float) and not isnan(value) else None

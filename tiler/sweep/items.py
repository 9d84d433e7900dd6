"""What every source gives, and what the command line adds to each request."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tiler.errors import unknown
from tiler.kernels.kernel import Kernel
from tiler.kernels.registry import find_kernel, kernel_names
from tiler.operators.matching import in_scope
from tiler.operators.table import OPERATOR_ATTRS


class Item(NamedTuple):
    """One row of the output to come. `line` is its place in the source."""

    line: int
    request: Any
    error: str | None = None
    weight: float | None = None
    given: dict[str, Any] | None = None  # someone's answer to the request, or their refusal
    profiled_us: float | None = None  # the mean duration in a profile
    operator: str | None = None  # its name there


class Profiled(NamedTuple):
    """A profile's items, in order, and the rows and time of each of its operators."""

    socs: Sequence[str]
    items: Sequence[Item]
    rows: Counter[str]
    total_us: Mapping[str, float]


@dataclass
class Source:
    """`notes` and `skipped` are complete once `items` has run out."""

    items: Iterator[Item]
    lines: int
    notes: set[str] = field(default_factory=set)
    skipped: Counter[tuple[str, str]] = field(default_factory=Counter)  # by operator and reason
    profiled: Profiled | None = None
    request_at: Callable[[int], str] | None = None  # describes a line, where there is no file


@dataclass(frozen=True)
class Defaults:
    """The options that fill in what a source leaves out. Attrs are still text."""

    kernels: Sequence[str] = ()
    socs: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    attrs: Mapping[str, str] = field(default_factory=dict)
    pins: Mapping[str, Any] = field(default_factory=dict)
    limits: Mapping[str, float] = field(default_factory=dict)  # with `warm` and `in_model`

    def __post_init__(self) -> None:
        if not self.attrs and not self.pins:
            return
        kernels = [find_kernel(name) for name in self.kernels or kernel_names()]
        attrs = [name for kernel in kernels for name in kernel.attrs]
        attrs += [name.rpartition(".")[2] for name in self.attrs if _is_of_an_operator(name)]
        choices = [name for kernel in kernels for name in kernel.choices]
        for key, given, known in (("attrs", self.attrs, attrs), ("pin", self.pins, choices)):
            for name in given:
                scope, _, bare = name.rpartition(".")
                if bare not in known:
                    raise unknown(key, bare, known)
                for kernel in kernels:
                    own = kernel.attrs if key == "attrs" else kernel.choices
                    if scope.lower() == kernel.name.lower() and bare not in own:
                        raise unknown(f"{key} of {kernel.name}", bare, own)

    def other_scopes(self) -> list[str]:
        """The prefixes, as in `Gelu.vector_ops`, that name no kernel of the sweep."""
        scopes = [name.rpartition(".")[0] for name in (*self.attrs, *self.pins) if "." in name]
        kernels = {name.lower() for name in self.kernels or kernel_names()}
        return [scope for scope in scopes if scope.lower() not in kernels]

    def require_kernel_scopes(self) -> None:
        """Only a profile has operators; elsewhere a misspelt prefix would drop its value."""
        if scopes := self.other_scopes():
            raise unknown(
                "the prefix of --attr or --pin", scopes[0], self.kernels or kernel_names()
            )

    def attr_texts(self, kernel: Kernel[Any]) -> dict[str, str]:
        return in_scope(self.attrs, kernel.attrs, kernel.name)

    def attrs_of(self, kernel: Kernel[Any]) -> dict[str, Any]:
        texts = self.attr_texts(kernel)
        return {name: kernel.attrs[name].from_text(text) for name, text in texts.items()}

    def constraints(self, kernel: Kernel[Any], operator: str = "") -> dict[str, Any]:
        """The request's limits and pins."""
        pins = in_scope(self.pins, kernel.choices, kernel.name, operator)
        return {**self.limits, **({"pin": pins} if pins else {})}


def _is_of_an_operator(name: str) -> bool:
    """As `Transpose.perm` is, which no kernel has."""
    scope, _, bare = name.rpartition(".")
    return bool(scope) and bare in OPERATOR_ATTRS

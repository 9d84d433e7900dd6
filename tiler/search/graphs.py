"""Finds a task's graph: one trace serves all tasks that differ only in their sizes.

The parameters are the sizes and, where the model allows, its integer attrs and a request's
limits on cores and UB. A size of 1 often changes a problem's form, so it stays a constant
unless the kernel says that it does not.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

from cost_models.ops import Int, minimum
from cost_models.socs import Soc
from tiler.ir.graph import Branch
from tiler.modelling.values import MAX_ELEMENTS
from tiler.search.task import Origin, Task
from tiler.search.tracing import Tracer, trace

CACHED_GRAPHS = 256  # a matmul's takes about 0.4 MB


class Name(str):
    """In a task's `origin`, a size or attr that is traced as a symbol."""


def graph_of(task: Task) -> tuple[list[Branch], dict[str, int]]:
    """The branches, which may take no account of the task's pins, and the parameters' values."""
    return shared_graph(task) or (trace(task).branches, {})


def shared_graph(task: Task, *, waits: bool = False) -> tuple[list[Branch], dict[str, int]] | None:
    """None if the model needs plain sizes, and if it `waits`, for the first tasks of each kind."""
    if task.origin is None:
        return None
    soc, whole = task.soc, task.whole_chip
    chip = (whole, True) if whole and whole.constants is soc.constants else (soc, False)
    sized, values = _with_named_sizes(task.origin)
    general = _with_named_attrs(sized, values)
    values["max_cores"], values["max_ub_bytes"] = soc.vector_cores, soc.ub_bytes
    for origin, (base, any_limits) in ((general, chip), (sized, chip), (sized, (soc, False))):
        kind = _kind(task.model, origin, base, any_limits)
        if not kind.is_traced:
            kind.tasks += 1
            if waits and kind.tasks <= origin.sharing.after:
                return None
            kind.branches = _traced(task.model, origin, base, any_limits)
            kind.is_traced = True
        if kind.branches is not None:
            return kind.branches, values
    return None


@dataclass
class _Kind:
    """Tasks that can share a graph. Two threads may both trace it, which does no harm."""

    tasks: int = 0
    is_traced: bool = False
    branches: list[Branch] | None = None


@lru_cache(maxsize=CACHED_GRAPHS)
def _kind(*key: Any) -> _Kind:
    return _Kind()


def limited(soc: Soc, max_cores: Int | None, max_ub_bytes: Int | None) -> Soc:
    """`host_view`, for limits that may be parameters."""
    if max_cores is not None:
        vector, cube = (minimum(cores, max_cores) for cores in (soc.vector_cores, soc.cube_cores))
        soc = replace(soc, vector_cores=vector, cube_cores=cube)
    if max_ub_bytes is not None:
        soc = replace(soc, ub_bytes=minimum(soc.ub_bytes, max_ub_bytes))
    return soc


def named_shapes(
    shapes: Mapping[str, Sequence[Int]], least: int = 2
) -> tuple[dict[str, tuple[Any, ...]], dict[str, int]]:
    """The shapes with a `Name` for each size from `least` up, and the names' values.

    A dimension that equals the one of "shape" that it broadcasts to shares its name.
    """
    named, main = {}, shapes["shape"]
    values: dict[str, int] = {}
    for key, sizes in shapes.items():
        result: list[Any] = list(sizes)
        for axis, size in enumerate(sizes, -len(sizes)):
            if size >= least:
                shared = -axis <= len(main) and main[axis] == size
                name = result[axis] = _name("shape" if shared else key, axis)
                values[name] = size
        named[key] = tuple(result)
    return named, values


@cache
def _name(key: str, axis: int | None = None) -> Name:
    return Name(f"attrs.{key}" if axis is None else f"{key}[{axis}]")


def _with_named_sizes(origin: Origin) -> tuple[Origin, dict[str, int]]:
    make, shape, dtype, attrs, sharing = origin
    shapes = {name: value for name, value in attrs if type(value) is tuple and _are_sizes(value)}
    named, values = named_shapes({"shape": shape} | shapes, sharing.least)
    if shapes:
        attrs = tuple([(name, named.get(name, value)) for name, value in attrs])
    return Origin(make, named["shape"], dtype, attrs, sharing), values


def _are_sizes(values: tuple[Any, ...]) -> bool:
    return all(type(value) is int and 0 < value <= MAX_ELEMENTS for value in values)


def _with_named_attrs(origin: Origin, values: dict[str, int]) -> Origin:
    attrs = list(origin.attrs)
    for index, (name, value) in enumerate(attrs):
        if type(value) is int and 1 < value <= MAX_ELEMENTS:
            attrs[index], values[_name(name)] = (name, _name(name)), value
    return Origin(*origin[:3], tuple(attrs), origin.sharing)


def _traced(
    model: Callable[..., Any], origin: Origin, soc: Soc, any_limits: bool
) -> list[Branch] | None:
    """None if the model needs plain numbers where these have parameters."""
    tracer = Tracer()

    def symbolic(value: Any) -> Int:
        if type(value) is Name:
            return tracer.parameter(value, origin.sharing.least, MAX_ELEMENTS)
        return tuple(map(symbolic, value)) if type(value) is tuple else value

    if any_limits:
        cores = tracer.parameter("max_cores", 1, soc.vector_cores)
        soc = limited(soc, cores, tracer.parameter("max_ub_bytes", 1, soc.ub_bytes))
    shape, attrs = symbolic(origin.shape), dict(symbolic(origin.attrs))
    try:
        return tracer.trace(
            lambda: Task(model, origin.make(shape, origin.dtype, **attrs), soc, {})
        ).branches
    except Exception:  # a real mistake shows again, with its line, when the task itself is traced
        return None
    finally:
        tracer.nodes.clear()

"""Answers a sweep's requests from compiled searches: one for all that differ only in sizes."""

from functools import lru_cache
from typing import Any

from tiler.answer import Tiling
from tiler.emit.compiled import CompiledKernel
from tiler.emit.pattern import Pattern, shapes_of
from tiler.errors import Infeasible, InvalidRequest
from tiler.kernels.registry import is_built_in
from tiler.request import Request
from tiler.search.graphs import named_shapes
from tiler.solver import grid_tiling


def compiled_tiling(request: Request) -> Tiling | None:
    """In place of `grid_tiling`, which still answers for a model that cannot be compiled.

    It also answers under pins, where its search goes further than a compiled one.
    """
    if not request.pin and not request.kernel.by_simulation:
        shapes = shapes_of(request)
        # With several shapes a 1 marks a broadcast, so it stays a constant. In a lone shape it is a
        # size like any other.
        named, values = named_shapes(shapes, least=2 if len(shapes) > 1 else 1)
        numbers = {n: v for n, v in request.attrs if type(v) is int and v > 1}
        for names in (numbers, {}) if numbers and is_built_in(request.kernel) else ({},):
            attrs = tuple((n, named.get(n, 1 if n in names else v)) for n, v in request.attrs)
            general = request._replace(shape=named["shape"], attrs=attrs)
            if function := _compiled(general, tuple(names)):
                sizes = values | numbers
                return function.search(request, [sizes[name] for name in function.names])
    return grid_tiling(request)


@lru_cache(maxsize=256)
def _compiled(general: Request, numbers: tuple[str, ...]) -> CompiledKernel | None:
    shapes: dict[str, Any] = shapes_of(general)
    pattern = Pattern(general, shapes, tuple((f"attrs.{name}", name) for name in numbers))
    try:
        return CompiledKernel(pattern)
    except (Infeasible, InvalidRequest):
        return None

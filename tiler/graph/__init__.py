"""A compiler's tiling step for ONNX models. `tiler.graph(...)` is `tile_graph(...)`."""

import sys
from importlib.util import find_spec
from types import ModuleType

from tiler.errors import TilerError

if find_spec("onnx") is None:
    raise TilerError("tiling a graph needs ONNX: in tiler's clone, run pip install '.[onnx]'")

from tiler.graph.tiling_pass import tile_graph
from tiler.graph.tilings import GraphTilings, NodeTiling

__all__ = ["GraphTilings", "NodeTiling", "tile_graph"]


class _CallableModule(ModuleType):
    __call__ = staticmethod(tile_graph)


sys.modules[__name__].__class__ = _CallableModule

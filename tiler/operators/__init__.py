"""From an operator's call, in an ONNX graph or in a profile, to a request for a kernel."""

from tiler.operators.call import Call, Match, NoLaunch, Skip, Tensor
from tiler.operators.matching import Overrides, match

__all__ = ["Call", "Match", "NoLaunch", "Overrides", "Skip", "Tensor", "match"]

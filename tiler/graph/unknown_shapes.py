"""Traces each tensor that has no shape back to the node at which shapes were lost."""

import shlex
from collections.abc import Sequence

from onnx import GraphProto

from tiler.graph.inference import Inferred


def no_size_for(unbound: Sequence[str]) -> str:
    return f"no size is given for {', '.join(unbound)}"


def why_unknown(graph: GraphProto, inferred: Inferred, unbound: Sequence[str]) -> dict[str, str]:
    """The cause for each result with no shape. It names what the user can give, if anything."""

    def is_unknown(name: str) -> bool:
        return name not in inferred.tensors or inferred.tensors[name].shape is None

    causes: dict[str, str] = {}
    for index, node in enumerate(graph.node):
        origin = f"node {index} ({node.op_type})"
        lost = next(filter(is_unknown, filter(None, node.input)), None)
        for name in filter(is_unknown, node.output):
            if lost is not None:
                cause = causes.get(lost, f"the model declares no shape for {lost!r}")
            elif index in inferred.faults:
                cause = f"ONNX rejects {origin}"
            elif dims := inferred.open_dims.get(name):
                flags = " ".join(f"--dim {shlex.quote(f'{dim}=SIZE')}" for dim in dims)
                if unbound:
                    cause = f"{no_size_for(unbound)}, or else for {origin}: {flags}"
                else:
                    cause = f"{origin} gives a size that depends on run-time values; give {flags}"
            elif unbound:
                cause = no_size_for(unbound)
            else:
                cause = f"{origin} is an unknown operator, or depends on run-time values"
            causes[name] = cause
    return causes

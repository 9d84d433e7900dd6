"""What is supported, as plain data."""

from typing import Any

from cost_models.socs import SOCS, host_view
from tiler.kernels.registry import find_kernel, kernel_names
from tiler.modelling.values import REQUIRED, Attr


def describe_kernels() -> list[dict[str, Any]]:
    return [
        {
            "name": kernel.name,
            "summary": kernel.summary,
            "families": list(kernel.families),
            "dtypes": list(kernel.dtypes),
            "attrs": {name: _describe_attr(attr) for name, attr in kernel.attrs.items()},
            "choices": dict(kernel.choices),
            "examples": [{"kernel": kernel.name, **example} for example in kernel.examples],
        }
        for kernel in map(find_kernel, kernel_names())
    ]


def _describe_attr(attr: Attr) -> dict[str, Any]:
    default = None if attr.default is REQUIRED else attr.default
    return {
        "kind": attr.kind,
        "about": attr.about,
        "required": attr.default is REQUIRED,
        "default": list(default) if isinstance(default, tuple) else default,
        "options": list(attr.options),
    }


def describe_socs() -> list[dict[str, Any]]:
    """`ub_bytes` and `l1_bytes` are what a host is told, and so what a tiling may use."""
    keys = ("name", "family", "architecture", "cube_cores", "vector_cores", "mhz")
    sizes = ("ub_bytes", "l1_bytes", "l2_bytes")
    return [{key: getattr(host_view(soc), key) for key in keys + sizes} for soc in SOCS.values()]

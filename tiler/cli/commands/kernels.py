import json
from collections.abc import Iterator
from typing import Any

from tiler.cli import options
from tiler.cli.output import ListFormat, print_table
from tiler.kernels.catalog import describe_kernels


def command(
    list_format: ListFormat = "table",
    kernel_files: options.KernelFiles = None,
    operators: options.Operators = None,
) -> None:
    """List the kernels, with their attrs and the choices that can be pinned."""
    if list_format == "json":
        print(json.dumps(describe_kernels()))
        return
    for kernel in describe_kernels():
        print(f"{kernel['name']}: {kernel['summary']}")
        print_table(_rows(kernel))
        print()


def _rows(kernel: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "  families", ", ".join(kernel["families"])
    yield "  dtypes", ", ".join(kernel["dtypes"])
    for name, attr in kernel["attrs"].items():
        default = "required" if attr["required"] else f"default {json.dumps(attr['default'])}"
        takes = " | ".join(attr["options"]) or attr["kind"]
        yield f"  --attr {name}", f"{attr['about']} ({takes}; {default})"
    for name, about in kernel["choices"].items():
        yield f"  --pin {name}", about

from typing import Annotated

from typer import Argument, FileBinaryRead, Option

from tiler.cli import options
from tiler.emit import emit_function, emit_table
from tiler.errors import InvalidRequest
from tiler.io.answers import read_answers


def command(
    kernel: Annotated[str | None, Argument(help="See `tiler kernels`.")] = None,
    soc: Annotated[str | None, Option(help="The chip, such as Ascend910B2.")] = None,
    shape: Annotated[str | None, Option(help="With names for dynamic sizes: B,4096.")] = None,
    dtype: Annotated[str | None, Option(help="Of the first input, such as float16.")] = None,
    attrs: options.Attrs = None,
    pins: options.Pins = None,
    max_cores: options.MaxCores = None,
    max_ub_bytes: options.MaxUbBytes = None,
    warm: options.Warm = None,
    name: Annotated[str, Option(help="Of the C++ function.")] = "tile",
    table: Annotated[FileBinaryRead | None, Option(help="Look up these answers instead.")] = None,
    op_host: Annotated[bool, Option("--op-host", help="Add an op_host TilingFunc.")] = False,
    profile: options.Profile = None,
    kernel_files: options.KernelFiles = None,
) -> None:
    """Print a C++17 header that tiles dynamic shapes at run time."""
    required = {"kernel": kernel, "soc": soc, "shape": shape, "dtype": dtype}
    request = None
    if table is not None and (pins or profile):
        raise InvalidRequest("table", "is solved already; give pins and profile to the sweep")
    if table is None or attrs or max_cores or max_ub_bytes or warm or any(required.values()):
        for key in (key for key, value in required.items() if value is None):
            raise InvalidRequest(key, "is required, unless --table is given alone")
        request = options.request_keys(
            str(kernel),
            str(soc),
            str(shape),
            str(dtype),
            attrs,
            pins,
            max_cores,
            max_ub_bytes,
            warm,
        )
    if table is not None:
        answers = (record for _, record in read_answers(table))
        print(emit_table(answers, name, request, op_host=op_host), end="")
    elif request is not None:
        print(emit_function(request, name, op_host=op_host, profile=profile), end="")

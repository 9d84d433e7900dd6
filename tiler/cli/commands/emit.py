import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, FileBinaryRead, Option

from tiler.cli import options
from tiler.emit import emit_function, emit_op_host, emit_table
from tiler.emit.op_host import emit_table_host
from tiler.emit.operator import DEFAULT_NAME, REQUESTS, emit_kernel, emit_operator
from tiler.errors import InvalidRequest
from tiler.io.answers import read_answers
from tiler.io.outputs import new_folder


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
    in_model: options.InModel = False,
    name: Annotated[
        str | None, Option(help="Of the C++ function (tile), or of the operator (fused_op).")
    ] = None,
    source: Annotated[bool, Option("--source", help="Print fused's Ascend C kernel.")] = False,
    out: Annotated[Path | None, Option(help="Write fused's operator to this new folder.")] = None,
    table: Annotated[FileBinaryRead | None, Option(help="Look up these answers instead.")] = None,
    op_host: Annotated[
        bool,
        Option("--op-host", help="Print a TilingFunc, for all shapes, dtypes and attrs not given."),
    ] = False,
    store: options.Store = None,
    label: options.Label = None,
    profile: options.Profile = None,
    kernel_files: options.KernelFiles = None,
    operators: options.Operators = None,
) -> None:
    """Print a C++17 header that tiles dynamic shapes at run time, or generate a kernel."""
    if sum(map(bool, (source, out, table or op_host))) > 1:
        raise InvalidRequest("out" if out else "source", "goes with no other kind of output")
    if (store or label) and (table or not op_host):
        raise InvalidRequest("store" if store else "label", "goes with --op-host, and no --table")
    required = {"kernel": kernel, "soc": soc}
    if table or not op_host:
        required |= {"shape": shape, "dtype": dtype}
    request = None
    if table is not None and (pins or profile):
        raise InvalidRequest("table", "is solved already; give pins and profile to the sweep")
    if table is None or any((attrs, max_cores, max_ub_bytes, warm, in_model, *required.values())):
        for key in (key for key, value in required.items() if value is None):
            raise InvalidRequest(key, "is required, unless --table is given alone")
        request = options.request_keys(
            str(kernel),
            str(soc),
            shape,
            dtype,
            attrs,
            pins,
            max_cores,
            max_ub_bytes,
            warm,
            in_model,
        )
    if table is not None:
        answers = (record for _, record in read_answers(table))
        print(
            (emit_table_host if op_host else emit_table)(answers, name or "tile", request), end=""
        )
    elif request is not None and op_host:
        text = emit_op_host(request, name or "tile", store=store, label=label, profile=profile)
        print(text, end="")
    elif request is not None and source:
        print(emit_kernel(request, name or DEFAULT_NAME), end="")
    elif request is not None and out:
        with new_folder(
            "out", out, options.files_in_use(None, profile, kernel_files, operators)
        ) as draft:
            files = emit_operator(request, name or DEFAULT_NAME, profile=profile)
            for path, text in files.items():
                (draft / path).parent.mkdir(exist_ok=True)
                (draft / path).write_text(text, "utf-8")
        print(*(out / path for path in files), sep="\n")
        audit = ["tiler", "audit", out, "--soc", soc, "--requests", out / REQUESTS]
        print("Huawei's compiler has not seen these files. To run them on a CPU:")
        print("   ", shlex.join(map(str, audit)))
    elif request is not None:
        print(emit_function(request, name or "tile", profile=profile), end="")

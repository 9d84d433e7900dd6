import json

from tiler.cli import options
from tiler.cli.output import ListFormat, print_table
from tiler.kernels.catalog import describe_socs


def command(list_format: ListFormat = "table", kernel_files: options.KernelFiles = None) -> None:
    """List the chips, with the cores and memory that a tiling may use."""
    socs = describe_socs()
    if list_format == "json":
        print(json.dumps(socs))
    else:
        print_table([list(socs[0]), *(list(soc.values()) for soc in socs)])

"""Loads what a user adds to the kernels: Python files, and operators' folders."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from tiler.kernels.kernel import Kernel
from tiler.kernels.kernel_files import load_kernel_file
from tiler.kernels.registry import substitute


def load_operator(path: str | PathLike[str]) -> Kernel[Any]:
    """Makes the operator in the folder `path` a kernel, under its name in snake case.

    If a kernel has that name already, its model stays and the source becomes its check. Of a
    project with several operators, each becomes a kernel and the first is returned.
    """
    # These are slow to import, and most commands never come here.
    from tiler.io.compiler import find_compiler
    from tiler.source.folder import Folder
    from tiler.source.replaying import with_source_as_replay
    from tiler.source.retile.kernel import folder_kernels

    folder = Folder.at(path)
    find_compiler()
    model = with_source_as_replay(folder)
    kernels = [model] if model else folder_kernels(folder)
    for kernel in kernels:
        substitute(kernel)
    return kernels[0]


def load_kernels(paths: Iterable[Path]) -> None:
    """Files first, since a folder looks for a model of its name."""
    for path in sorted(paths, key=Path.is_dir):
        (load_operator if path.is_dir() else load_kernel_file)(path)

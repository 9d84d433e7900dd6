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

    If a kernel has that name already, its model stays and the source becomes its check.
    """
    # These are slow to import, and most commands never come here.
    from tiler.io.compiler import find_compiler
    from tiler.source.folder import Folder
    from tiler.source.replaying import with_source_as_replay
    from tiler.source.retile.kernel import folder_kernel

    folder = Folder.at(path)
    find_compiler()
    kernel = with_source_as_replay(folder) or folder_kernel(folder)
    substitute(kernel)
    return kernel


def load_kernels(paths: Iterable[Path]) -> None:
    """Files first, since a folder looks for a model of its name."""
    for path in sorted(paths, key=Path.is_dir):
        (load_operator if path.is_dir() else load_kernel_file)(path)

"""Finds kernels and chips by name."""

import copyreg
import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

from cost_models.socs import SOCS, Soc
from tiler import kernels
from tiler.errors import InvalidRequest, ModelError, unknown
from tiler.kernels.chip_names import no_such_chip
from tiler.kernels.kernel import Kernel

_KERNELS: dict[str, Kernel[Any]] = {}


@cache
def _built_in() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(kernels.__path__) if module.ispkg]


@cache
def _installed() -> dict[str, Any]:
    """Other packages' kernels. Scanning for them is slow, so a built-in kernel never does."""
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group="tiler.kernels")}


def _load_installed(name: str) -> Kernel[Any]:
    point = _installed()[name]
    try:
        loaded = point.load()
    except Exception as error:
        raise ModelError(f"the entry point {name} = {point.value} fails: {error!r}") from error
    kernel = getattr(loaded, "KERNEL", loaded)
    if not isinstance(kernel, Kernel) or kernel.name != name:
        raise ModelError(f"the entry point {name} = {point.value} is no Kernel of that name")
    return kernel


def is_built_in(kernel: Kernel[Any]) -> bool:
    return kernel.name in _built_in()


def kernel_names() -> list[str]:
    return sorted({*_built_in(), *_installed(), *_KERNELS})


def register(kernel: Kernel[Any]) -> None:
    """Makes a kernel of your own available under its name."""
    if kernel.name in _built_in():
        raise InvalidRequest("kernel", f"{kernel.name!r} is the name of a built-in kernel")
    _KERNELS[kernel.name] = kernel


def substitute(kernel: Kernel[Any]) -> None:
    """Puts `kernel` in the place of the one of its name, even a built-in one."""
    _KERNELS[kernel.name] = kernel


def find_kernel(name: object) -> Kernel[Any]:
    if isinstance(name, str):
        for spelling in (name, name.strip().lower()):
            if spelling in _KERNELS:
                return _KERNELS[spelling]
        if spelling in _built_in():
            _KERNELS[spelling] = import_module(f"{kernels.__name__}.{spelling}").KERNEL
            return _KERNELS[spelling]
        if spelling in _installed():
            return _KERNELS.setdefault(spelling, _load_installed(spelling))
    raise unknown("kernel", name, kernel_names())


# By name, so that an answer can go to another process.
copyreg.pickle(Kernel, lambda kernel: (find_kernel, (kernel.name,)))


def _plain(name: str) -> str:
    return name.strip().lower().removeprefix("ascend").lstrip()


_SOCS = {_plain(name): soc for name, soc in SOCS.items()} | SOCS


def find_soc(name: object) -> Soc:
    if isinstance(name, str) and (soc := _SOCS.get(name) or _SOCS.get(_plain(name))):
        return soc
    raise no_such_chip(name)

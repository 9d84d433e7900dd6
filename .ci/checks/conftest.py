"""Fixtures for the checks against the reference material: the oracle and the vendor's answers."""

import importlib.util
import json
import sys
from pathlib import Path

import pytest

from tiler.kernels import registry


def pytest_addoption(parser):
    parser.addoption("--reference", help="folder of the reference material")


@pytest.fixture(scope="session")
def reference(request):
    return Path(request.config.getoption("--reference")).resolve(strict=True)


@pytest.fixture(scope="session")
def recorded(reference):
    """Reads a JSON Lines file of the reference material, such as `vendor/expandv.jsonl`."""

    def read(name):
        return [json.loads(line) for line in (reference / name).read_text().splitlines()]

    return read


@pytest.fixture(scope="session")
def oracle(reference):
    """`oracle(answer, compute=True)` runs the real kernel on the CPU and gives its verdict."""
    sys.dont_write_bytecode = True
    spec = importlib.util.spec_from_file_location("oracle_check", reference / "oracle/check.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.check


def _restoring_kernels():
    """A user's kernel takes over the operators of its name, so none may outlive its check."""
    before = dict(registry._KERNELS)
    yield
    for name, kernel in list(registry._KERNELS.items()):
        if kernel.source_digest and before.get(name) is not kernel:
            del registry._KERNELS[name]
    registry._KERNELS.update(before)


kernels_of_a_module = pytest.fixture(_restoring_kernels, autouse=True, scope="module")
kernels_of_a_check = pytest.fixture(_restoring_kernels, autouse=True)

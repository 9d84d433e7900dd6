import gc
import os
from typing import NamedTuple

import pytest
from hypothesis import settings

from tiler.cli import main
from tiler.kernels import registry

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_collection_finish():
    """What has been imported stays, so collections need not walk it again and again."""
    gc.freeze()


class Result(NamedTuple):
    code: int
    out: str
    err: str
    raw: bytes


@pytest.fixture
def cli(capsysbinary):
    """Runs `tiler ARGUMENTS...` in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsysbinary.readouterr()
        return Result(stop.value.code, out.decode(errors="replace"), err.decode(), out)

    return run


@pytest.fixture(autouse=True, scope="session")
def own_build_cache(tmp_path_factory):
    """Builds go to a folder of this run, unless TILER_CACHE names one to keep."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        if not os.environ.get("TILER_CACHE"):
            patch.setenv("TILER_CACHE", str(tmp_path_factory.mktemp("builds")))
        yield


@pytest.fixture(autouse=True)
def forget_users_kernels():
    """Kernels that one test loads are not there for the next."""
    yield
    for name in registry._KERNELS.keys() - set(registry._built_in()):
        del registry._KERNELS[name]

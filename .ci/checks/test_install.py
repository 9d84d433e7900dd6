"""Installed from a wheel or a git URL, the command and the server work outside the checkout."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import httpx
import pytest

from benchmarks.serving import running

CHECKOUT = Path(__file__).parents[2]
OUTSIDE = "import tiler, tiler_api, cost_models; print(tiler, tiler_api, cost_models)"


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it would be committed, so that a build leaves nothing in the real one."""
    copy = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-zco", "--exclude-standard", cwd=CHECKOUT)
    for name in filter(lambda name: (CHECKOUT / name).is_file(), listed.split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, copy / name)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "Copy"]):
        run("git", *arguments, cwd=copy)
    return copy


def wheel(repository, folder):
    run(sys.executable, "-m", "build", "--outdir", folder, repository)  # by way of the sdist
    return next(folder.glob("*.whl"))


def git_url(repository, folder):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_works_in_a_folder_with_its_own_api_package(repository, tmp_path, source):
    environment, work = tmp_path / "venv", tmp_path / "work"
    python, tiler = environment / "bin/python", environment / "bin/tiler"
    venv.create(environment, symlinks=True)
    install = ("-m", "pip", "--python", python, "install", "--no-deps")
    run(sys.executable, *install, source(repository, tmp_path))
    # A plain path lends the dependencies, but not the editable install, which is a .pth itself.
    (packages,) = environment.glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert not (packages / "api").exists()

    (work / "api").mkdir(parents=True)
    (work / "api/__init__.py").write_text("raise RuntimeError('the user\\'s own package')")
    assert run(python, "-c", OUTSIDE, cwd=work).count(str(packages)) == 3
    arguments = ("add_example_v2", "--soc", "910B2", "--shape", "1000", "--dtype", "float32")
    answer = json.loads(run(tiler, "solve", *arguments, "--format", "json", cwd=work))
    assert answer["check"]["ok"]
    shipped = {file.relative_to(packages) for file in packages.glob("tiler/source/**/*")}
    needed = [*repository.glob("tiler/source/**/*.h"), *repository.glob("tiler/source/**/*.cpp")]
    assert needed and {file.relative_to(repository) for file in needed} <= shipped

    command = [tiler, "serve"] if source is wheel else [python, "-m", "tiler", "serve"]
    with (
        running(command, work, heavy_processes=1) as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client,
    ):
        assert client.post("/v1/tilings", json=answer["request"]).json() == answer
        for kernel in client.get("/v1/kernels").json():
            assert client.post("/v1/tilings", json=kernel["examples"][0]).json()["check"]["ok"]
        for page in ("/", "/docs"):
            assets = re.findall(r'(?:src|href)="([^":#]+)"', client.get(page).text)
            assert {client.get(asset).status_code for asset in assets} == {200}

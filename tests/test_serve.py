"""`tiler serve` and its settings."""

import json
import os

import pytest
from fastapi.testclient import TestClient
from tiler_api.app import create_app
from tiler_api.settings import Settings

from tests.test_api import ADD, problem
from tests.test_calibration_profile import PROFILE
from tiler.tuning.store import Store


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--profile", "missing.json"], "profile: cannot read"),
        (["--profile", "junk"], "profile: its JSON"),
        (["--store", "missing.db"], "does not exist"),
        (["--store", "junk"], "cannot be used"),
        (["--label", "build"], "label: "),
        (["--kernel-file", "junk"], "kernel_file: "),
        (["--workers", 0], "workers: "),
        (["--port", 70000], "port: "),
        (["--host", ""], "host: "),
    ],
)
def test_what_is_broken_fails_at_the_start(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("uvicorn.run", lambda *_, **__: pytest.fail("it started"))
    (tmp_path / "junk").write_text("neither JSON, SQLite nor Python " * 9)
    result = cli("serve", *arguments)
    assert (result.code, cause in result.err) == (2, True), result.err
    assert [path.name for path in tmp_path.iterdir()] == ["junk"]


def test_a_bad_variable_is_named(cli, monkeypatch):
    monkeypatch.setenv("TILER_MAX_BATCH", "many")
    assert "TILER_MAX_BATCH" in cli("serve").err


def test_settings_reach_a_worker_unchanged_and_print_no_secret(monkeypatch):
    settings = Settings(
        store="postgresql://me:hunter2@localhost/db",
        token="hunter3",
        kernel_files=["a b.py", "c.py"],
        access_log=False,
        max_seconds=0.5,
    )
    monkeypatch.setattr(os, "environ", settings.as_environment())
    assert Settings() == settings
    assert "hunter" not in repr(settings)


def test_studies_need_a_store_and_a_token(tmp_path, monkeypatch):
    store = str(tmp_path / "tuning.db")
    Store(store, create=True)
    monkeypatch.setenv("TILER_TOKEN", "")
    client = TestClient(create_app(Settings(store=store)))
    assert "TILER_TOKEN" in problem(client.get("/v1/studies"), 404)["detail"]
    monkeypatch.setenv("TILER_TOKEN", "sesame")
    client = TestClient(create_app(Settings(store=store)))
    problem(client.get("/v1/studies"), 401)
    assert client.get("/v1/studies", headers={"Authorization": "Bearer sesame"}).status_code == 200


def test_a_profile_that_breaks_is_the_servers_fault_and_another_chip_the_clients(tmp_path):
    (profile := tmp_path / "profile.json").write_text(json.dumps(PROFILE))
    with TestClient(create_app(Settings(profile=profile))) as client:
        assert problem(client.post("/v1/tilings", json=ADD | {"soc": "950PR_9599"}))["key"] == "soc"
        for text in ("", json.dumps(PROFILE | {"constants": {"launch_us": 0}})):
            profile.write_text(text)
            assert "profile" in problem(client.post("/v1/tilings", json=ADD), 503)["detail"]

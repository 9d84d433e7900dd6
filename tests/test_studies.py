"""`/v1/studies`."""

import json
import time

import pytest
from fastapi.testclient import TestClient
from tiler_api.app import create_app
from tiler_api.settings import Settings

import tiler
from tests.test_api import RAW, problem
from tests.test_tuning import ADD, ONE_TILING
from tiler.tuning import study as study_module


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return str(tmp_path_factory.mktemp("studies") / "tuning.db")


@pytest.fixture(scope="module")
def client(store):
    app = create_app(Settings(store=store, token="s3cret", access_log=False))
    with TestClient(app, headers={"Authorization": "Bearer s3cret"}) as client:
        yield client


def create(client, label, request=ADD, **limits):
    reply = client.post("/v1/studies", json={"request": request, "label": label, **limits})
    assert reply.status_code == 201, reply.text
    return f"/v1/studies/{reply.json()['id']}"


def test_hosts_share_a_study_and_the_last_report_names_the_winner(client, store):
    url = create(client, "shared", trials=2)
    assert create(client, "shared", trials=2) == url
    first, second, third = (client.post(f"{url}/trials").json() for _ in range(3))
    assert first["answer"]["data"] == tiler.solve(**ADD).data.hex() != second["answer"]["data"]
    assert second["answer"]["check"]["ok"]
    assert third == {"status": "wait"}

    def report(step):
        time_us = 10 if step["answer"]["data"] == first["answer"]["data"] else 8
        reply = client.post(f"{url}/trials/{step['number']}", json={"time_us": time_us})
        assert reply.json()["state"] == "done"

    report(second), report(first)
    for _ in range(4):
        assert tiler.solve(**ADD, store=store, label="shared").tuned is None
        report(client.post(f"{url}/trials").json())
    assert tiler.solve(**ADD, store=store, label="shared").data.hex() == second["answer"]["data"]
    assert client.post(f"{url}/trials").json() == {"status": "finished"}
    study = client.get(url).json()
    assert study["winner"]["tuned"] == {"time_us": 8, "basis": "measured", "label": "shared"}
    assert (study["status"], study["tuning"]["gain"]) == ("finished", pytest.approx(0.2))
    raw = client.post("/v1/tilings?label=shared", json=ADD, headers=RAW)
    assert json.loads(raw.headers["X-Tuned"]) == study["winner"]["tuned"]
    listed = client.get("/v1/studies").json()["studies"]
    assert [each["time_us"] for each in listed if each["id"] == study["id"]] == [8]


def test_a_study_times_a_kernel_alone_even_for_a_request_in_a_model(client):
    url = create(client, "alone", ADD | {"in_model": True})
    assert client.get(url).json()["request"] == tiler.solve(**ADD).request
    assert "in_model" not in client.post(f"{url}/trials").json()["answer"]["request"]


def test_a_trial_that_is_never_reported_expires_and_goes_out_again(client, monkeypatch):
    url, now = create(client, "expiry", trials=1, timeout=50), time.time()
    lost = client.post(f"{url}/trials").json()
    assert client.post(f"{url}/trials").json() == {"status": "wait"}
    monkeypatch.setattr(study_module, "time", type("Later", (), {"time": lambda: now + 200}))
    again = client.post(f"{url}/trials").json()
    assert (again["number"], again["answer"]) == (1, lost["answer"])
    late = client.post(f"{url}/trials/0", json={"time_us": 1})
    assert (late.status_code, "expired" in late.text) == (409, True)


def test_a_bad_report_is_refused_and_a_failure_keeps_its_reason(client):
    url = create(client, "reports", ONE_TILING)
    client.post(f"{url}/trials")
    bad = ["{}", '{"time_us": 1, "error": "x"}']
    bad += [f'{{"time_us": {value}}}' for value in ("0", "-1", "NaN", "1e999", '"3"', "true")]
    for body in bad:
        headers = {"Content-Type": "application/json"}
        assert client.post(f"{url}/trials/0", content=body, headers=headers).status_code == 422
    assert client.post(f"{url}/trials/7", json={"time_us": 1}).status_code == 404
    failed = client.post(f"{url}/trials/0", json={"error": "no\x1b\x00device"}).json()
    assert (failed["state"], failed["error"]) == ("failed", "no  device")
    assert client.post(f"{url}/trials/0", json={"time_us": 1}).status_code == 409
    assert client.get(url).json()["status"] == "failed"


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"runner": "echo 1"}, "runner"),
        ({"request": ADD | {"shape": [0]}}, "shape"),
        ({"store": "mine.db"}, "store"),
        ({"profile": "mine.json"}, "profile"),
        ({"request": 3}, "request"),
        ({"timeout": 0}, "timeout"),
        ({"label": "a\x00"}, "label"),
    ],
)
def test_a_bad_study_is_refused_by_name(client, change, key):
    reply = client.post("/v1/studies", json={"request": ADD} | change)
    assert (reply.status_code, reply.json()["key"]) == (422, key)


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "text/plain", ""])
def test_a_body_is_json_whatever_it_is_called(client, kind):
    def post(url, body):
        return client.post(url, content=body, headers={"Content-Type": kind})

    study = post("/v1/studies", json.dumps({"request": ONE_TILING, "label": f"as {kind}"})).json()
    url = f"/v1/studies/{study['id']}/trials"
    assert post(url, "").json()["number"] == 0
    for broken in ("", "{", b'{"error": "\xe9"}', "[" * 5000):
        assert problem(post(f"{url}/0", broken))["key"] == "json"
    assert post(f"{url}/0", '{"time_us": 3}').json()["time_us"] == 3


def test_a_simulated_study_takes_no_measured_time(client, store):
    tiler.tune(**ONE_TILING, store=store, label="simulated")
    listed = client.get("/v1/studies").json()["studies"]
    [url] = [f"/v1/studies/{each['id']}" for each in listed if each["basis"] == "simulated"]
    assert client.get(url).json()["winner"]["tuned"]["basis"] == "simulated"
    assert client.post(f"{url}/trials").status_code == 409
    assert client.get("/v1/studies/absent%00").status_code == 404


@pytest.mark.parametrize(
    "header", [b"", b"Bearer", b"Bearer s3cre", b"Basic s3cret", b"Bearer \xe9"]
)
def test_every_route_needs_the_token(client, header):
    paths = client.get("/openapi.json").json()["paths"]
    routes = [(m, path) for path in paths if path.startswith("/v1/studies") for m in paths[path]]
    assert len(routes) == 5
    for method, path in routes:
        url = path.format(study_id="0" * 32, number=0)
        reply = client.request(method, url, content="{", headers={"Authorization": header})
        assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")

"""The routes: the same answers and messages as the library, in the documented form."""

import json
import re

import pytest
from fastapi.testclient import TestClient
from pydantic import TypeAdapter
from tiler_api import schemas
from tiler_api.app import create_app
from tiler_api.settings import Settings

import tiler
from tiler.kernels.catalog import describe_kernels, describe_socs

ADD = {"kernel": "add_example_v2", "soc": "Ascend910B2", "shape": [100003], "dtype": "float32"}
NO_TILING = ADD | {"kernel": "add_example"}
EXAMPLES = [kernel["examples"][0] for kernel in describe_kernels() if kernel["examples"]]
RAW = {"Accept": "application/octet-stream"}


@pytest.fixture(scope="module")
def client():
    settings = Settings(max_batch=20, max_body_bytes=1 << 18, max_check_bytes=16 << 20)
    with TestClient(create_app(settings)) as client:
        yield client


def problem(response, status=422):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert schemas.Problem.model_validate(response.json()).status == status
    return response.json()


@pytest.mark.parametrize("check", ["none", "bounds"])
@pytest.mark.parametrize("keys", EXAMPLES, ids=lambda keys: keys["kernel"])
def test_an_answer_is_the_librarys(client, keys, check):
    answer = client.post(f"/v1/tilings?check={check}", json=keys).json()
    assert answer == tiler.solve(**keys, check=check).to_dict()
    schemas.Answer.model_validate(answer, strict=True)


def test_an_answer_is_checked_by_default(client):
    assert client.post("/v1/tilings", json=ADD).json()["check"]["level"] == "full"
    huge = ADD | {"shape": [1 << 30]}
    assert client.post("/v1/tilings", json=huge).json()["check"]["level"] == "bounds"


def test_the_engine_is_chosen_in_the_query(client):
    answer = client.post("/v1/tilings?engine=cpsat&check=none", json=ADD | {"shape": [64]}).json()
    assert answer["search"] == {"engine": "cpsat", "status": "optimal"}


@pytest.mark.parametrize("check", ["none", "auto"])
@pytest.mark.parametrize(
    "change",
    [
        {"kernel": "add_exampel"},
        {"kernel": "./my_kernel.py"},
        {"kernel_file": "my_kernel.py"},
        {"store": "tuning.db"},
        {"soc": "Ascend910B"},
        {"soc": "\ud800"},
        {"dtype": None},
        {"shape": [0]},
        {"shape": [1.5]},
        {"shape": [1 << 40, 2]},
        {"pin": {"core": 1}},
        NO_TILING,
    ],
    ids=ascii,
)
def test_a_refusal_is_the_librarys(client, change, check):
    (error,) = tiler.solve_many([ADD | change])
    refusal = problem(client.post(f"/v1/tilings?check={check}", content=json.dumps(ADD | change)))
    assert refusal["detail"] == str(error)
    if isinstance(error, tiler.Infeasible):
        assert refusal["rules"] == list(error.rules) != []
    else:
        assert refusal["key"] == error.key


@pytest.mark.parametrize("path", ["/v1/tilings", "/v1/tilings/batch", "/v1/checks"])
@pytest.mark.parametrize("body", [b"", b"{", b"\xff\xfe\xfd", b"[" * 99999, b"9" * 9999], ids=len)
def test_a_body_that_is_not_json_is_named(client, path, body):
    assert problem(client.post(path, content=body))["key"] == "json"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_as_windows_saves_it_is_read(client, encoding):
    response = client.post("/v1/tilings", content=json.dumps(ADD).encode(encoding))
    assert response.json()["data"] == tiler.solve(**ADD).data.hex()


@pytest.mark.parametrize(
    ("query", "key"),
    [("check=ful", "check"), ("engine=", "engine"), ("chek=full", "query"), ("label=a", "label")],
)
def test_a_bad_query_is_named(client, query, key):
    assert problem(client.post(f"/v1/tilings?{query}", json=ADD))["key"] == key


def test_other_errors_are_problem_documents(client):
    problem(client.get("/nowhere"), 404)
    wrong_method = client.get("/v1/tilings")
    problem(wrong_method, 405)
    assert wrong_method.headers["allow"] == "POST"
    assert "no store" in problem(client.post("/v1/studies/1/trials"), 404)["detail"]


def test_the_raw_struct_has_its_launch_values_in_headers(client):
    tiling, response = tiler.solve(**ADD), client.post("/v1/tilings", json=ADD, headers=RAW)
    assert response.content == tiling.data
    assert response.headers["content-type"] == RAW["Accept"]
    assert response.headers["X-Check-Level"] == "full"
    for name in ("block_dim", "tiling_key", "workspace_bytes", "schedule_mode"):
        assert int(response.headers["x-" + name.replace("_", "-")]) == getattr(tiling, name)
    problem(client.post("/v1/tilings", json=NO_TILING, headers=RAW))


def test_the_raw_struct_keeps_its_notes(client):
    keys = ADD | {"kernel": "expandv", "shape": [1], "attrs": {"out_shape": [3]}}
    response = client.post("/v1/tilings", json=keys, headers=RAW)
    assert json.loads(response.headers["X-Notes"]) == list(tiler.solve(**keys).notes) != []


@pytest.mark.parametrize(
    ("accept", "wanted"),
    [
        ("*/*", "json"),
        ("application/json, application/octet-stream", "json"),
        ("application/octet-stream;q=0", "json"),
        ("application/octet-stream;q=high", "json"),
        ("application/json; q=0.5, Application/Octet-Stream", "octet-stream"),
    ],
)
def test_accept_is_weighed(client, accept, wanted):
    response = client.post("/v1/tilings?check=none", json=ADD, headers={"Accept": accept})
    assert response.headers["content-type"] == f"application/{wanted}"


def test_a_bad_item_costs_a_batch_only_itself(client):
    items = [ADD, NO_TILING, 7, ADD | {"shape": [float("nan")]}, ADD | {"shape": [5]}]
    results = client.post("/v1/tilings/batch", content=json.dumps(items)).json()
    TypeAdapter(list[schemas.Answer | schemas.Refusal]).validate_python(results)
    for result, wanted in zip(results, tiler.solve_many(items, check="auto"), strict=True):
        if isinstance(wanted, tiler.TilerError):
            assert result["error"]["detail"] == str(wanted)
        else:
            assert result == wanted.to_dict()
    assert [result["request"] for result in results[1:4]] == [NO_TILING, 7, None]


def test_a_batch_may_be_wrapped_or_in_lines(client):
    def post(**how):
        return client.post("/v1/tilings/batch", **how)

    plain = post(json=[ADD, NO_TILING]).json()
    assert post(json={"requests": [ADD, NO_TILING]}).json() == plain
    lines = f"{json.dumps(ADD)}\n\n{json.dumps(NO_TILING)}\n{{oops\n"
    *same, broken = post(content=lines, headers={"Content-Type": "application/x-ndjson"}).json()
    assert (same, broken["error"]["key"]) == (plain, "json")
    assert post(json=[]).json() == []
    assert problem(post(json=ADD))["key"] == "batch"
    assert problem(post(json={"requests": [], "check": "none"}))["key"] == "batch"


def test_a_check_judges_anyones_answer(client):
    right = tiler.solve(**ADD).to_dict()
    wrong = right | {"block_dim": right["block_dim"] - 1}
    for answer, query, level in [
        (right, "", "auto"),
        (right, "?level=bounds", "bounds"),
        (wrong, "?check=full", "full"),
    ]:
        verdict = client.post("/v1/checks" + query, json=answer).json()
        assert verdict == tiler.check(answer, level).to_dict()
        assert schemas.Verdict.model_validate(verdict).ok == (answer is right)
    assert problem(client.post("/v1/checks", json=right | {"data": "xyz"}))["key"] == "data"
    assert problem(client.post("/v1/checks?level=full&check=auto", json=right))["key"] == "level"


def test_a_body_past_the_limit_is_refused_with_or_without_a_length(client):
    body = json.dumps(ADD).ljust(1 << 18).encode()
    assert client.post("/v1/tilings", content=body).status_code == 200
    problem(client.post("/v1/tilings", content=body + b" "), 413)
    problem(client.post("/v1/tilings", content=iter([body, b" "])), 413)


def test_a_batch_past_the_limit_is_refused(client):
    assert len(client.post("/v1/tilings/batch", json=[ADD] * 20).json()) == 20
    assert problem(client.post("/v1/tilings/batch", json=[ADD] * 21))["limit"] == "max_batch"


def test_a_full_check_past_the_limit_is_refused_unless_bounds_finds_a_fault(client):
    within, past = ADD | {"shape": [1_300_000]}, ADD | {"shape": [1_500_000]}
    assert client.post("/v1/tilings?check=full", json=within).json()["check"]["level"] == "full"
    assert problem(client.post("/v1/tilings?check=full", json=past))["limit"] == "max_check_bytes"
    answer = tiler.solve(**past).to_dict()
    assert problem(client.post("/v1/checks?level=full", json=answer))["limit"] == "max_check_bytes"
    verdict = client.post("/v1/checks?level=full", json=answer | {"block_dim": 1}).json()
    assert (verdict["ok"], verdict["level"]) == (False, "bounds")


def test_the_catalog_is_the_librarys(client):
    for path, model, wanted in [
        ("/v1/kernels", schemas.Kernel, describe_kernels()),
        ("/v1/socs", schemas.Soc, describe_socs()),
    ]:
        assert client.get(path).json() == json.loads(json.dumps(wanted))
        TypeAdapter(list[model]).validate_json(client.get(path).content, strict=True)
    assert client.get("/healthz").json() == {"status": "ok"}


def test_openapi_is_whole_and_its_examples_work(client):
    response = client.get("/openapi.json")
    document = response.json()
    referred_to = set(re.findall(r'"\$ref":"([^"]+)"', response.text))
    assert referred_to == {f"#/components/schemas/{n}" for n in document["components"]["schemas"]}
    for path in ("/v1/tilings", "/v1/tilings/batch", "/v1/checks"):
        described = document["paths"][path]["post"]
        assert list(described["responses"]["422"]["content"]) == ["application/problem+json"]
        for example in described["requestBody"]["content"]["application/json"]["examples"].values():
            reply = client.post(path + "?check=bounds", json=example["value"])
            assert reply.status_code == 200
            assert '"error"' not in reply.text


def test_docs_load_nothing_from_another_host(client):
    page = client.get("/docs").text
    assert "//" not in page
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert [client.get(asset).status_code for asset in assets] == [200] * 3


def test_metrics_count_by_route_and_never_by_a_callers_text(client):
    client.post("/v1/tilings", json=ADD)
    client.get("/healthz")
    client.request("BREW", "/my-own-path")
    text = client.get("/metrics").text
    assert 'tiler_requests_total{method="POST",route="/v1/tilings",status="200"}' in text
    assert 'tiler_request_seconds_count{route="/healthz"}' in text
    assert "my-own-path" not in text
    assert "BREW" not in text

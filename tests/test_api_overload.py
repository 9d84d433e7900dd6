"""What is heavy, and what happens when there is too much of it."""

import asyncio
import itertools
import json
import os
import time

import httpx
import pytest
from fastapi import Request
from tiler_api import jobs
from tiler_api.app import create_app
from tiler_api.lanes import run_heavy
from tiler_api.settings import Settings

from tests.test_api import ADD, NO_TILING, problem

LIMITS = jobs.Limits(batch=10, check_bytes=64 << 20, seconds=60)
JOBS = {"sleep": (time.sleep, 600), "die": (os._exit, 1), "crash": (int, "secret"), "ok": (abs, -1)}


def solving(engine="auto", check="none"):
    return jobs.Solving(engine, check)


def with_client(scenario, **settings):
    app = create_app(Settings(heavy_processes=1, **settings))

    @app.post("/job/{name}")
    async def job(request: Request, name: str):
        return await run_heavy(request, *JOBS[name])

    async def run():
        transport = httpx.ASGITransport(app, raise_app_exceptions=False)
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            await scenario(client)

    asyncio.run(run())


async def started(request):
    task = asyncio.create_task(request)
    for _ in range(200):  # turns of the event loop, which a busy machine does not shorten
        await asyncio.sleep(0)
    return task


async def start_worker(client):
    """AnyIO loses a process that is cancelled as it starts, which later upsets pytest."""
    assert (await client.post("/job/ok")).json() == 1


@pytest.mark.parametrize(
    ("change", "how"),
    [
        ({}, solving(engine="cpsat")),
        ({"shape": [4_000_000]}, solving(check="full")),
        ({"pin": {"cores": list(range(1, 41))}}, solving()),
        ({"pin": {"cores": 2, "per_core": 8}}, solving()),  # only CP-SAT can say why not
    ],
)
def test_slow_work_is_never_done_as_light(change, how):
    body = json.dumps(ADD | change).encode()
    assert jobs.solve_at_once(body, how, False) is None
    with pytest.raises(jobs.Heavy):
        jobs.solve_one(True, LIMITS, body, how, False)


def test_a_batch_out_of_time_keeps_what_it_has(monkeypatch):
    monkeypatch.setattr(jobs, "monotonic", itertools.count(step=12).__next__)
    body = json.dumps([ADD] * 4).encode()
    results = json.loads(jobs.solve_batch(False, LIMITS, body, solving(), False).content)
    limits = [result.get("error", {}).get("limit") for result in results]
    assert limits == [None, None, "max_seconds", "max_seconds"]
    with pytest.raises(jobs.Heavy):
        jobs.solve_batch(True, LIMITS, body, solving(), False)


def test_a_full_heavy_lane_refuses_heavy_work_only():
    async def scenario(client):
        await start_worker(client)
        held = [await started(client.post("/job/sleep")) for _ in range(2)]
        refused = await client.post("/v1/tilings?engine=cpsat", json=ADD)
        problem(refused, 503)
        assert int(refused.headers["Retry-After"]) > 0
        assert (await client.get("/healthz")).status_code == 200
        assert (await client.post("/v1/tilings", json=ADD)).json()["check"]["ok"]
        assert len((await client.post("/v1/tilings/batch?check=none", json=[ADD])).json()) == 1
        problem(await client.post("/v1/tilings", json=NO_TILING))
        problem(await client.post("/v1/tilings?check=full", json=ADD | {"shape": [1 << 28]}))
        problem(await client.post("/v1/tilings?engine=cpsat", json=ADD | {"shape": [1 << 40, 2]}))
        for task in held:  # as Uvicorn does when its time to stop runs out
            assert not task.done()
            task.cancel()
        for response in await asyncio.gather(*held):
            assert "stopping" in problem(response, 503)["detail"]

    with_client(scenario, heavy_queue=1, wait_seconds=60)


def test_neither_work_nor_a_wait_outlasts_its_limit():
    async def scenario(client):
        running = await started(client.post("/job/sleep"))
        problem(await client.post("/job/ok"), 503)
        assert problem(await running)["limit"] == "max_seconds"

    with_client(scenario, max_seconds=1, wait_seconds=0.1)


def test_a_job_that_dies_or_crashes_costs_only_itself():
    async def scenario(client):
        problem(await client.post("/job/die"), 503)
        assert "secret" not in problem(await client.post("/job/crash"), 500)["detail"]
        assert (await client.post("/job/ok")).json() == 1

    with_client(scenario, heavy_queue=0)


async def trickle():
    for _ in range(6000):
        yield b" "
        await asyncio.sleep(0.02)


def test_a_body_that_trickles_has_a_deadline():
    async def scenario(client):
        problem(await client.post("/v1/tilings", content=trickle()), 408)

    with_client(scenario, wait_seconds=0.2)


@pytest.mark.parametrize("chunk_comes_at_once", [False, True])
def test_the_slowest_body_gives_its_place_to_a_new_request(chunk_comes_at_once):
    async def scenario(client):
        async def slow_request(go_on):
            waiting = asyncio.Event()

            async def body():
                waiting.set()
                await go_on.wait()
                yield b" "
                await asyncio.Event().wait()

            task = asyncio.create_task(client.post("/v1/tilings", content=body()))
            await waiting.wait()
            return task

        go_on = asyncio.Event()
        slowest, other = await slow_request(go_on), await slow_request(asyncio.Event())
        if chunk_comes_at_once:
            go_on.set()
        assert (await client.get("/v1/socs")).status_code == 200
        assert "slow" in problem(await slowest, 503)["detail"]
        assert not other.done()
        other.cancel()

    with_client(scenario, max_requests=2, wait_seconds=20)


def test_a_service_full_of_work_answers_only_for_its_health():
    async def scenario(client):
        await start_worker(client)
        working = await started(client.post("/job/sleep"))
        problem(await client.get("/v1/socs"), 503)
        assert (await client.get("/healthz")).status_code == 200
        working.cancel()
        problem(await working, 503)

    with_client(scenario, max_requests=1)

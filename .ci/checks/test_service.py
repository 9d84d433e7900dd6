"""A real server under generated requests, under load, with several workers, and while stopping."""

import asyncio
import json
import random
import re
import socket
import subprocess
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles

import httpx
import psutil
import pytest
from fastapi.testclient import TestClient
from tiler_api.app import create_app
from tiler_api.settings import Settings

import tiler
from benchmarks.serving import TILER_SERVE, running
from tests.test_api import problem
from tiler.kernels.catalog import describe_kernels
from tiler.tuning.store import Store

ADD = {"kernel": "add_example_v2", "soc": "Ascend910B2", "shape": [100003], "dtype": "float32"}
EXAMPLES = [example for kernel in describe_kernels() for example in kernel["examples"]]
CONFORMANCE = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)


def send(server, method, path, **how):
    """On a connection of its own, which any worker may take."""
    return httpx.request(method, server.url + path, trust_env=False, timeout=120, **how)


def test_schemathesis_finds_no_5xx_and_no_reply_outside_the_schema(tmp_path):
    with running(store=tmp_path / "tuning.db", token="sesame") as server:
        command = [sys.executable, "-m", "schemathesis.cli", "run", server.url + "/openapi.json"]
        command += ["--checks", CONFORMANCE, "--max-examples", "50", "--seed", "1"]
        command += ["--header", "Authorization: Bearer sesame"]
        command += ["--request-timeout", "90"]  # past the limit of work: a CP-SAT batch is slow
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        print(run.stdout)
        assert run.returncode == 0, run.stderr
        assert server.log.read_text().count('"status":200') > 50


def test_a_new_winner_is_served_at_once_and_a_lost_store_is_the_servers_fault(tmp_path):
    store = tmp_path / "tuning.db"
    Store(store, create=True)
    with running(store=store) as server:

        def post(query=""):
            return send(server, "POST", "/v1/tilings?check=none" + query, json=ADD)

        assert "studies are off" in server.log.read_text()
        assert "tuned" not in post().json()
        for label, time_us in (("old", 9.0), ("new", 7.0)):
            tiler.tune(**ADD, trials=1, runner=lambda _, t=time_us: t, store=store, label=label)
        assert post().json()["key"] == "label"
        tuned = post("&label=new").json()["tuned"]
        assert tuned == {"time_us": 7.0, "basis": "measured", "label": "new"}
        store.unlink()
        assert post().status_code == 503


def light(rng):
    keys = rng.choice([ADD | {"shape": [rng.randrange(1, 1 << rng.randrange(8, 30))]}, *EXAMPLES])
    return "/v1/tilings" + rng.choice(["", "?check=none"]), {"json": keys}


def heavy(rng):
    keys = ADD | {"shape": [rng.randrange(3_000_000, 5_000_000)]}
    batch = [ADD | {"shape": [rng.randrange(1, 1 << 30)]} for _ in range(300)]
    return rng.choice(
        [
            ("/v1/tilings?check=full", {"json": keys}),
            ("/v1/tilings?engine=cpsat", {"json": keys}),
            ("/v1/tilings/batch", {"json": batch}),
        ]
    )


def cpsat(rng):
    return "/v1/tilings?engine=cpsat", {"json": ADD | {"shape": [rng.randrange(1, 1000)]}}


def bad(rng):
    return rng.choice(
        [
            ("/v1/tilings", {"content": rng.randbytes(200)}),
            ("/v1/tilings", {"json": ADD | {"kernel": rng.randbytes(8).hex()}}),
            ("/v1/tilings", {"json": ADD | {"kernel": "add_example"}}),
            ("/v1/tilings", {"content": b" " * (2 << 20)}),
            ("/v1/tilings?check=full", {"json": ADD | {"shape": [1 << 28]}}),
            ("/v1/tilings/batch", {"json": [{}] * 2000}),
            ("/v1/checks", {"json": {"request": ADD}}),
            (f"/{rng.random()}", {}),
        ]
    )


def health(rng):
    return "/healthz", None


async def mixed_load(server, connections, seconds):
    statuses, times, memory = defaultdict(Counter), defaultdict(list), []
    end = time.monotonic() + seconds

    async def connection(seed, kind):
        rng = random.Random(seed)
        how_to_connect = {"trust_env": False, "verify": False, "timeout": 120}
        async with httpx.AsyncClient(base_url=server.url, **how_to_connect) as client:
            while (started := time.monotonic()) < end:
                path, how = kind(rng)
                response = await (client.get(path) if how is None else client.post(path, **how))
                statuses[kind][response.status_code] += 1
                times[kind].append(time.monotonic() - started)
                if response.status_code == 503:
                    await asyncio.sleep(int(response.headers["Retry-After"]))

    async def watch():
        while time.monotonic() < end:
            memory.append(server.memory_bytes())
            await asyncio.sleep(0.25)

    await asyncio.gather(watch(), *map(connection, range(len(connections)), connections))
    return statuses, times, memory


def test_a_minute_of_mixed_load_from_64_connections():
    connections = [light] * 27 + [heavy] * 24 + [bad] * 12 + [health]
    with running() as server:
        asyncio.run(mixed_load(server, [cpsat] * 3 + [light], 10))  # each process loads OR-Tools
        statuses, _, memory = asyncio.run(mixed_load(server, connections, 60))
        assert "Traceback" not in server.log.read_text()
    print({kind.__name__: dict(counts) for kind, counts in statuses.items()})
    half = len(memory) // 2
    early, late, peak = median(memory[:half]), median(memory[half:]), max(memory)
    print(f"MiB in all processes: {early / 2**20:.0f}, then {late / 2**20:.0f}; peak {peak >> 20}")
    assert set(statuses[light]) == set(statuses[health]) == {200}
    assert set(statuses[heavy]) == {200, 503}
    assert set(statuses[bad]) == {404, 413, 422}
    assert late < 1.2 * early


def test_light_requests_do_not_wait_for_heavy_ones():
    # Few light connections, or this client's own loop would be what they wait for.
    with running() as server:
        statuses, times, _ = asyncio.run(mixed_load(server, [heavy] * 24 + [light, health], 15))
    assert set(statuses[heavy]) == {200, 503}
    for kind in (light, health):
        typical, slowest = median(times[kind]), quantiles(times[kind], n=100)[-1]
        print(f"{kind.__name__}: median {typical * 1000:.0f} ms, p99 {slowest * 1000:.0f} ms")
        assert set(statuses[kind]) == {200}
        assert len(times[kind]) > 5 * statuses[heavy][200]


def test_metrics_are_summed_over_workers_which_all_stop():
    with running(workers=2, heavy_processes=1) as server, ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: send(server, "POST", "/v1/tilings", json=ADD), range(60)))
        for _ in range(10):
            text = send(server, "GET", "/metrics").text
            counts = re.findall(r'tiler_requests_total\{.*"/v1/tilings".*\} (\S+)', text)
            assert counts == ["60.0"]
        same_port = [*TILER_SERVE, "--port", server.url.rpartition(":")[2]]
        second = subprocess.run(same_port, capture_output=True, text=True, timeout=120)
        assert (second.returncode, "already in use" in second.stderr) == (2, True)
        _, *children = server.processes()
        server.process.terminate()
        assert server.process.wait(30) == 0
        assert psutil.wait_procs(children, 10)[1] == []


SLOW_KERNEL = """
import pathlib, time
from dataclasses import replace
from tiler.kernels.add_example_v2 import KERNEL as ADD

def replay(*arguments):
    pathlib.Path("started").touch()
    time.sleep({seconds})
    ADD.replay(*arguments)

KERNEL = replace(ADD, name="slow", replay=replay)
"""


@pytest.mark.parametrize(("seconds", "status"), [(1, 200), (600, 503)])
def test_sigterm_to_every_process_lets_open_requests_end(tmp_path, seconds, status):
    (tmp_path / "slow.py").write_text(SLOW_KERNEL.format(seconds=seconds))
    settings = {"kernel_files": "slow.py", "stop_seconds": 4}
    with running(cwd=tmp_path, **settings) as server, ThreadPoolExecutor(1) as thread:
        keys = ADD | {"kernel": "slow"}
        reply = thread.submit(send, server, "POST", "/v1/tilings?check=bounds", json=keys)
        while not (tmp_path / "started").exists() and not reply.done():
            time.sleep(0.01)
        _, *children = processes = server.processes()
        for process in processes:
            process.terminate()
        assert reply.result().status_code == status
        assert server.process.wait(30) == 0
        assert psutil.wait_procs(children, 10)[1] == []
        assert "Traceback" not in server.log.read_text()


def connect(server):
    return socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), timeout=30)


def start_slow_job(server, folder):
    body = json.dumps(ADD | {"kernel": "slow"}).encode()
    client = connect(server)
    client.sendall(b"POST /v1/tilings?check=bounds HTTP/1.1\r\nHost: a\r\n")
    client.sendall(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
    while not (folder / "started").exists():
        time.sleep(0.01)
    return client


def test_a_job_stops_when_its_client_leaves(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_KERNEL.format(seconds=600))
    with running(cwd=tmp_path, kernel_files="slow.py", max_seconds=600) as server:
        client, ended = start_slow_job(server, tmp_path), []
        processes = server.processes()
        client.close()
        for _ in range(300):
            if ended := [process for process in processes if not process.is_running()]:
                break
            time.sleep(0.1)
        assert len(ended) == 1
        assert send(server, "POST", "/v1/tilings", json=ADD).status_code == 200
        assert 'outcome="abandoned"} 1.0' in send(server, "GET", "/metrics").text
        assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize("workers", [1, 2])
def test_nothing_outlives_a_killed_server(tmp_path, workers):
    (tmp_path / "slow.py").write_text(SLOW_KERNEL.format(seconds=600))
    settings = {"kernel_files": "slow.py", "stop_seconds": 1, "heavy_processes": 1}
    with running(cwd=tmp_path, workers=workers, **settings) as server:
        with start_slow_job(server, tmp_path):
            _, *children = server.processes()
            server.process.kill()
            _, left = psutil.wait_procs(children, 30)
        assert [child for child in left if child.status() != psutil.STATUS_ZOMBIE] == []
        with pytest.raises(ConnectionRefusedError):
            connect(server)


def test_a_request_that_never_finishes_arriving_is_closed():
    def closed_while_trickling(start, drop):
        with connect(server) as client, pytest.raises(ConnectionError):
            client.sendall(start)
            for _ in range(200):
                client.sendall(drop)
                time.sleep(0.1)

    whole = b"GET /healthz HTTP/1.1\r\nHost: a\r\n"
    with running(wait_seconds=1, heavy_processes=1) as server:
        closed_while_trickling(whole + b"X: ", b"x")
        closed_while_trickling(whole + b"\r\n", b"\r\n")
        closed_while_trickling(whole + b"Content-Length: 999\r\n\r\n", b"x")
        with connect(server) as silent:
            assert silent.recv(1) == b""


def test_slow_clients_do_not_shut_others_out():
    head = b"POST /v1/tilings HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n"
    with running(max_requests=4, wait_seconds=600, heavy_processes=1) as server:
        slow = [connect(server)]
        for start in [head] * 8 + [head + b"\r\n{"] * 8:
            slow.append(connect(server))
            slow[-1].sendall(start)
        assert send(server, "POST", "/v1/tilings", json=ADD).status_code == 200
        assert slow[0].recv(1) == b""
        for client in slow:
            client.close()


KERNEL_FILE = """
from dataclasses import replace
from tiler.kernels import add_example_v2

KERNEL = replace(add_example_v2.KERNEL, name="my_add")
"""


def test_it_serves_a_users_kernel_on_loopback_logs_and_stops_cleanly(tmp_path):
    (tmp_path / "my_add.py").write_text(KERNEL_FILE)
    command = [*TILER_SERVE, "--kernel-file", "my_add.py"]
    with running(command, tmp_path, max_batch=1, heavy_processes=1) as server:
        assert server.url.startswith("http://127.0.0.1:")
        with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
            for check in ("none", "auto"):
                answer = client.post(f"/v1/tilings?check={check}", json=ADD | {"kernel": "my_add"})
                assert answer.json()["data"] == tiler.solve(**ADD).data.hex()
            assert problem(client.post("/v1/tilings/batch", json=[1, 2]))["limit"] == "max_batch"
            client.get("/two%0Alines?token=secret")
        _, *children = server.processes()
        server.process.terminate()
        assert server.process.wait(30) == 0
        assert psutil.wait_procs(children, 10)[1] == []
        log = server.log.read_text()
    logged = [json.loads(line) for line in log.splitlines() if not line.startswith("INFO")]
    assert [line["status"] for line in logged] == [200, 200, 422, 404]
    assert logged[-1]["path"] == "/two\nlines"
    assert "secret" not in log


def test_the_servers_profile_and_store_are_honoured(tmp_path):
    profile, store = tmp_path / "profile.json", str(tmp_path / "tuning.db")
    document = {"format_version": 1, "architecture": 2201, "basis": "measured"}
    profile.write_text(json.dumps(document | {"constants": {"launch_us": 30}}))
    untuned = tiler.solve(**ADD).data
    winner = tiler.tune(
        **ADD, runner=lambda t: 9 if t.data == untuned else 2, trials=3, store=store
    )
    with TestClient(create_app(Settings(profile=profile, store=store))) as client:
        found = client.post("/v1/explanations", json=ADD).json()
    assert found["answer"]["data"] == winner.data.hex() != untuned.hex()
    assert found["answer"]["tuned"]["basis"] == "measured"
    assert found["pictures"]["run"]["launch_us"] > 30
    assert min(point["time_us"] for point in found["pictures"]["by_cores"]["points"]) > 30

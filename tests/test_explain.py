"""The data behind the page's pictures, and the routes that serve it."""

import re
import struct

import pytest
from fastapi.testclient import TestClient
from pydantic_core import to_json
from tiler_api.app import create_app
from tiler_api.page import Explanation
from tiler_api.settings import Settings

import tiler
from tests import bare_kernel
from tiler.explain import MAX_SPANS, Stores, explain
from tiler.kernels.catalog import describe_kernels
from tiler.request import parse_request
from tiler.solver import landscape, solve_request

ADD = {"kernel": "add_example_v2", "soc": "Ascend910B2", "shape": [10007], "dtype": "float32"}
EXAMPLES = [kernel["examples"][0] for kernel in describe_kernels()]
LONG_SCAN = {
    "kernel": "cumsum",
    "soc": "Ascend950PR_9599",
    "shape": [(1 << 30) + 7],
    "dtype": "float16",
    "attrs": {"axis": 0},
}


def end_of(span):
    return span.start_us + span.duration_us


@pytest.mark.parametrize("keys", EXAMPLES, ids=lambda keys: keys["kernel"])
def test_the_pictures_agree_with_the_answer(keys):
    tiling = tiler.solve(**keys)
    pictures = explain(tiling)
    for curve in (pictures.by_cores, pictures.by_choice):
        times = {point.value: point.time_us for point in curve.points}
        assert len(times) > 1
        assert times[curve.chosen] == tiling.cost.time_us
    run = pictures.run
    assert sum(group.count for group in run.cores) >= tiling.block_dim
    assert all(0 < memory.used <= memory.capacity for memory in run.memories)
    spans = [span for group in run.cores for span in group.spans]
    assert run.launch_us <= min(span.start_us for span in spans)
    assert max(map(end_of, spans)) <= run.simulated_us * 1.000001
    values = [value for member in pictures.struct.members for value in member.values]
    assert list(map(float, values)) == pytest.approx(tiling.struct.flatten(tiling.fields))


def test_tail_core_and_tail_tile_of_a_known_split():
    run = explain(tiler.solve(**ADD, pin={"cores": 5, "per_core": 2400, "tile": 1000})).run
    work = {(group.first + i, *group.stores) for group in run.cores for i in range(group.count)}
    full = Stores(4000, 2, False), Stores(1600, 1, True)
    assert work == {(0, *full), (1, *full), (2, *full), (3, *full), (4, Stores(407 * 4, 1, True))}
    assert sum(group.count * group.read_bytes for group in run.cores) == 2 * 10007 * 4
    [ub] = run.memories
    assert (ub.name, ub.used) == ("UB", 6 * 4000)
    assert [(buffer.offset, buffer.depth) for buffer in ub.buffers] == [
        (0, 2),
        (8000, 2),
        (16000, 2),
    ]


@pytest.mark.parametrize(
    "keys",
    [
        {"kernel": "stft", "soc": "910B2", "shape": [4, 16000], "dtype": "complex64"}
        | {"attrs": {"n_fft": 400, "hop_length": 160}},
        LONG_SCAN | {"shape": [1, 3_000_001], "dtype": "float32", "attrs": {"axis": 1}},
    ],
    ids=["stft", "cumsum"],
)
def test_most_of_what_a_core_writes_is_in_full_tiles(keys):
    groups = explain(tiler.solve(**keys)).run.cores
    assert any(stores.tail for group in groups for stores in group.stores)
    for group in groups:
        written = dict.fromkeys((False, True), 0)
        for stores in group.stores:
            written[stores.tail] += stores.size * stores.count
        assert written[True] <= written[False] / 2


def test_a_cube_kernel_maps_l1_and_l0():
    pictures = explain(tiler.solve("matmul", "910B2", [256, 256, 256], "float16"))
    assert {memory.name for memory in pictures.run.memories} == {"L1", "L0A", "L0B", "L0C"}
    assert pictures.run.usable_cores == 24
    assert pictures.by_choice.key.startswith("pin.base_")


def test_phases_have_their_own_full_tiles_and_a_block_may_be_two_cores():
    attrs = {"n_fft": 64, "hop_length": 16}
    tiling = tiler.solve("stft", "910B2", [2, 1072], "complex64", attrs, pin={"cores": 1})
    run = explain(tiling).run
    assert (sum(group.count for group in run.cores), run.usable_cores) == (2, 48)
    assert len({stores.size for stores in run.cores[0].stores if not stores.tail}) > 1


def test_a_point_costs_what_pinning_it_does_and_other_pins_hold():
    pictures = explain(tiler.solve(**ADD, pin={"cores": 3, "tile": 64}))
    assert [point.value for point in pictures.by_cores.points] == list(range(1, 49))
    for point in pictures.by_cores.points:
        assert (
            point.time_us == tiler.solve(**ADD, pin={"cores": point.value, "tile": 64}).cost.time_us
        )
    for point in pictures.by_choice.points:
        assert (
            point.time_us == tiler.solve(**ADD, pin={"cores": 3, "tile": point.value}).cost.time_us
        )
    winner = tiler.solve(**ADD, pin={"cores": 3}).choices["tile"]
    assert winner in [point.value for point in pictures.by_choice.points]


def test_a_curve_that_runs_out_of_time_says_so(monkeypatch):
    monkeypatch.setattr(landscape, "CURVE_SECONDS", 0)
    curve = landscape.cores_curve(tiler.solve(**ADD))
    assert not curve.complete
    assert [point.value for point in curve.points] == [curve.chosen]


@pytest.mark.parametrize("keys", [ADD | {"shape": [(1 << 40) - 3]}, LONG_SCAN], ids=["add", "scan"])
def test_a_huge_launch_gives_a_small_reply_that_reaches_its_end(keys):
    pictures = explain(tiler.solve(**keys))
    spans = [span for group in pictures.run.cores for span in group.spans]
    assert pictures.run.complete
    assert len(spans) <= MAX_SPANS
    assert {span.folded for span in spans} == {True, False}
    assert max(map(end_of, spans)) == pytest.approx(pictures.run.simulated_us, rel=0.01)
    assert len(to_json(pictures)) < 1 << 20


def test_a_kernel_with_no_replay_and_no_choice_of_cores():
    tiling = solve_request(parse_request(ADD)._replace(kernel=bare_kernel.KERNEL))
    pictures = explain(tiling)
    assert pictures.run is None
    assert (pictures.by_cores.key, pictures.by_cores.chosen) == ("max_cores", tiling.block_dim)
    assert (pictures.by_choice.key, pictures.by_choice.chosen) == ("pin.step", 5)
    magic = pictures.struct.members[1]
    assert magic.values == [str(struct.unpack_from("<Q", tiling.data, magic.offset)[0])]


@pytest.fixture(scope="module")
def client():
    with TestClient(create_app(Settings(max_check_bytes=1 << 20))) as client:
        yield client


def test_typed_text_means_what_it_does_on_the_command_line(client):
    keys = {"kernel": "expandv", "soc": "910b2", "dtype": "half"}
    typed = {"shape": "8x1", "attrs": {"out_shape": "[8, 4096]"}, "pin": {"cores": "2, 4"}}
    body = keys | typed | {"max_ub_bytes": "4096", "against": "per_core"}
    reply = client.post("/v1/explanations", json=body)
    Explanation.model_validate_json(reply.content, strict=True)
    keys |= {"shape": [8, 1], "attrs": {"out_shape": [8, 4096]}, "max_ub_bytes": 4096}
    found = reply.json()
    assert found["answer"] == tiler.solve(**keys, pin={"cores": [2, 4]}, check="auto").to_dict()
    assert found["unpinned_us"] == tiler.solve(**keys).cost.time_us
    assert found["pictures"]["by_choice"]["key"] == "pin.per_core"


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"shape": "8, x"}, "shape"),
        ({"kernel": None}, "kernel"),
        ({"kernel": ["add"]}, "kernel"),
        ({"attrs": "axis"}, "attrs"),
        ({"pin": {"tile": "big"}}, "pin.tile"),
        ({"max_cores": "0"}, "max_cores"),
        ({"against": "tiles"}, "against"),
        ({"against": ["tile"]}, "against"),
    ],
)
def test_a_refusal_names_its_field(client, change, key):
    reply = client.post("/v1/explanations", json=ADD | change)
    assert (reply.status_code, reply.json()["key"]) == (422, key)


@pytest.mark.parametrize(
    ("change", "keys"),
    [
        (
            {"kernel": "add_example", "shape": [1000003], "max_cores": 8, "pin": {"tile": 8}},
            ["shape"],
        ),
        ({"max_cores": 8, "max_ub_bytes": 1}, ["max_ub_bytes"]),
        ({"max_cores": 8, "pin": {"cores": 2, "tile": 100_000}}, ["pin.tile"]),
    ],
)
def test_only_a_field_whose_removal_helps_is_blamed(client, change, keys):
    assert client.post("/v1/explanations", json=ADD | change).json()["keys"] == keys


def test_the_limit_on_checks_holds(client):
    reply = client.post("/v1/explanations?check=full", json=ADD | {"shape": [1 << 20]})
    assert reply.json()["limit"] == "max_check_bytes"


def test_the_page_brings_all_its_files_and_may_load_no_other(client):
    page = client.get("/")
    assert page.headers["content-security-policy"].startswith("default-src 'self';")
    wanted, seen = set(re.findall(r'"page/([\w.]+)"', page.text)), set()
    while wanted - seen:
        seen.add(name := min(wanted - seen))
        reply = client.get(f"/page/{name}")
        assert reply.headers["content-type"].startswith(("text/javascript", "text/css"))
        wanted |= set(re.findall(r'from "\./([\w.]+)"', reply.text))
    assert {"main.js", "timeline.js", "layout.css"} <= seen
    assert client.get("/page/__init__.py").status_code == 404

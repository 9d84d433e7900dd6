"""An operator's folder as a kernel, and the model that is derived from it."""

import json

import httpx
import pytest

import tiler
from benchmarks.serving import TILER_SERVE, running
from tests.source.operators import EXAMPLE, SOC, edited
from tests.source.retiling import HALVE, KERNEL, ragged, run
from tiler.calibration.fit import Measurement, calibrate


def test_a_saved_model_has_cpsat_and_emit_and_the_source_checks_it(tmp_path):
    model = tmp_path / "halve.py"
    run("retile", HALVE, "--soc", SOC, "--save-model", model)
    request = ["halve", "--soc", SOC, "--dtype", "float32", "--operator", HALVE]
    assert "--save-model" in run("emit", *request, "--shape", "N", code=2)
    assert "bool " in run("emit", *request, "--shape", "N", "--kernel-file", model)
    assert "exists" in run("retile", HALVE, "--soc", SOC, "--save-model", model, code=2)
    tiler.load_operator(HALVE)
    searched = {n: tiler.solve("halve", SOC, [n], "float32") for n in ragged(5, (10, 22))}
    tiler.load_kernel_file(model)
    tiler.load_operator(HALVE)
    for size, best in searched.items():
        tiling = tiler.solve("halve", SOC, [size], "float32", engine="cpsat", check="auto")
        assert tiling.check.ok
        assert tiling.cost.time_us == pytest.approx(best.cost.time_us, rel=0.15)


def test_a_folder_is_a_kernel_that_keeps_to_pins_and_limits():
    tiler.load_operator(EXAMPLE)
    keys = {"kernel": "gated_silu", "soc": SOC, "shape": [7, 9001], "dtype": "float16"}
    free = tiler.solve(**keys, attrs={"beta": 2}, check="auto")
    assert (free.fields["total"], free.fields["beta"], free.check.level) == (63007, 2, "full")
    assert free.to_dict()["own"]["gain"] > 1.1
    assert tiler.check(free.to_dict()).ok
    assert not tiler.check(free.to_dict() | {"block_dim": free.block_dim - 1}).ok
    assert tiler.solve(**keys, max_cores=3).block_dim == 3
    assert 0 < 20 * tiler.solve(**keys, max_ub_bytes=9000).fields["tile"] <= 9000
    with pytest.raises(tiler.Infeasible, match="at least 2048 B"):
        tiler.solve(**keys, max_ub_bytes=16)
    limited = free.to_dict()["request"] | {"max_ub_bytes": 999}
    assert not tiler.check(free.to_dict() | {"request": limited}).ok
    own = tiler.solve(**keys, pin={"split": 0, "cores": 48, "ub_bytes": 196352})
    assert own.cost.time_us == own.own_us
    with pytest.raises(tiler.Infeasible, match="cores must be from 1 to 48"):
        tiler.solve(**keys, pin={"cores": 49})
    with pytest.raises(tiler.InvalidRequest, match="differ in shape"):
        tiler.solve(**keys, attrs={"up_shape": [5]})


def test_sweep_and_the_service_take_a_folder():
    sweep = ["sweep", "--kernel", "halve", "--soc", SOC, "--dtype", "float32", "--operator", HALVE]
    rows = run(*sweep, "--shape", "N", "--dim", "N=1000/50001", "--format", "jsonl", "--jobs", 2)
    swept = [json.loads(row) for row in rows.splitlines()]
    assert [row["check"]["ok"] for row in swept] == [True, True]
    with (
        running([*TILER_SERVE, "--operator", HALVE], heavy_processes=1) as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=120) as client,
    ):
        request = swept[1]["request"]
        assert (
            client.post("/v1/tilings?check=none", json=request).json()["data"] == swept[1]["data"]
        )
        pictures = client.post("/v1/explanations", json=request).json()["pictures"]
        assert pictures["run"]["cores"][0]["stores"]
        assert len(pictures["by_cores"]["points"]) > 5
        assert client.post("/v1/tilings", json=request | {"kernel": str(HALVE)}).status_code == 422


def test_what_a_folders_rough_model_lacks_is_not_blamed_on_the_chip(tmp_path):
    muls = "Muls(result, loaded, 0.5f, count);"
    slow = f"for (int k = 0; k < 60; k++) {muls}"
    tiler.load_operator(edited(HALVE, tmp_path / "halve", KERNEL, muls, slow)[0])
    pins = [{"split": 0, "cores": cores, "ub_bytes": 196352} for cores in (2, 9, 48)]
    sizes = 8192, 1 << 16, 1 << 19
    tilings = [tiler.solve("halve", SOC, [n], "float32", pin=pin) for n in sizes for pin in pins]
    result = calibrate(Measurement(tiling, tiling.cost.time_us) for tiling in tilings)
    assert result.before.worst < 0.001
    assert result.profile.constants == {}

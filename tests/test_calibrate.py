import csv
import io
import json

import pytest

import tiler
from cost_models.fitting import with_constants
from cost_models.socs import SOCS
from tiler.calibration import fit
from tiler.calibration.fit import Measurement, calibrate
from tiler.calibration.sources import from_csv
from tiler.solver.building import tiling_at

SHIPPED = SOCS["Ascend910B2"].constants
TRUTH = {"launch_us": 2 * SHIPPED.launch_us, "launch_core_us": 0.6 * SHIPPED.launch_core_us}
DEVICE = with_constants(SOCS["Ascend910B2"], TRUTH)
HEADER = "kernel,soc,shape,dtype,choices,time_us\n"
ROW = "add_example_v2,910B2,4096,float32,tiling_key=0 cores=2 per_core=2048 tile=1024,"


def on_device(tiling):
    return tiling_at(tiling.parsed._replace(soc=DEVICE), tiling.choices).cost.time_us


def timed(time=on_device, sizes=(1 << 14, 1 << 16, 1 << 18), soc="910B2", basis="measured"):
    pins = [(size, {"cores": cores}) for size in sizes for cores in (2, 4, 16, 32)]
    tilings = [tiler.solve("add_example_v2", soc, [size], "float32", pin=pin) for size, pin in pins]
    return [Measurement(tiling, time(tiling), basis) for tiling in tilings]


def as_csv(rows, time_column="time_us"):
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["kernel", "soc", "shape", "dtype", "choices", time_column, "basis"])
    for tiling, time_us, basis in rows:
        request = [tiling.request[key] for key in ("kernel", "soc", "shape", "dtype")]
        writer.writerow([*request, json.dumps(tiling.choices), time_us, basis])
    return text.getvalue()


@pytest.fixture(autouse=True)
def times(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "times.csv").write_text(as_csv(timed()))
    return tmp_path / "times.csv"


def test_the_profile_predicts_a_shape_that_was_not_measured(cli):
    result = cli("calibrate", "times.csv", "--out", "device.json")
    assert result.code == 0
    assert all(word in result.out for word in ("measured times", "12 left out", "before", "after"))
    request = ("add_example_v2", "910B2", [30000], "float32")
    shipped, calibrated = tiler.solve(*request), tiler.solve(*request, profile="device.json")
    assert calibrated.cost.time_us == pytest.approx(on_device(calibrated), rel=0.04)
    assert shipped.cost.time_us != pytest.approx(on_device(shipped), rel=0.04)
    assert on_device(calibrated) <= on_device(shipped)


def test_errors_come_from_requests_that_their_fit_did_not_see(monkeypatch):
    seen, judged = [], []
    monkeypatch.setattr(fit, "_fitted", lambda rows, _: seen.append(rows) or TRUTH)
    ratios = fit._ratios
    monkeypatch.setattr(fit, "_ratios", lambda rows, c: judged.append(rows) or ratios(rows, c))
    result = calibrate(timed())
    assert result.after.worst == 0 < result.before.median
    assert [len(rows) for rows in seen] == [8, 8, 8, 12]
    for fitted, left_out in zip(seen, judged[1::2], strict=False):
        shapes = [{row.tiling.parsed.shape for row in rows} for rows in (fitted, left_out)]
        assert shapes[0].isdisjoint(shapes[1])


def test_a_constant_that_is_moved_implausibly_far_is_named(monkeypatch):
    truth = TRUTH | {"launch_us": 12 * SHIPPED.launch_us}
    monkeypatch.setattr(fit, "_fitted", lambda *_: truth)
    [note] = calibrate(timed(lambda tiling: on_device(tiling) + 10 * SHIPPED.launch_us)).notes
    assert "moved launch_us by a factor of over 8" in note


def test_a_fit_that_is_worse_changes_nothing_and_says_so(cli, times):
    def contrary(tiling):
        return tiling.cost.time_us * (1.3 if tiling.parsed.shape == (1 << 14,) else 0.7)

    times.write_text(as_csv(timed(contrary, (1 << 14, 1 << 15))))
    result = cli("calibrate", times, "--format", "json")
    profile = json.loads(result.out)
    assert profile == json.loads(times.with_name("profile.json").read_text())
    assert profile["report"]["after"]["mean"] > profile["report"]["before"]["mean"]
    assert profile["constants"] == {}
    assert "no better than the shipped" in result.err


def test_simulated_times_never_pass_for_measured(times, monkeypatch):
    monkeypatch.setattr(fit, "_fitted", lambda *_: TRUTH)
    simulated = timed(lambda _: 99.0, basis="simulated")
    mixed = calibrate(timed() + simulated)
    assert (mixed.profile.basis, mixed.after.worst) == ("measured", 0)
    assert "12 simulated times are ignored" in mixed.notes[0]
    for text in (as_csv(simulated), as_csv(timed(), "simulated_us")):
        times.write_text(text)
        assert calibrate(from_csv(times)).profile.basis == "simulated"


def test_repeats_count_once_by_their_median_and_order_is_nothing(monkeypatch):
    monkeypatch.setattr(fit, "_fitted", lambda *_: TRUTH)
    assert calibrate(timed(lambda _: 500.0) + 2 * timed()[::-1]) == calibrate(timed())


def test_an_existing_file_is_kept(cli, times):
    profile = times.with_name("profile.json")
    profile.write_text('{"format_version": 1}')
    assert "add --force" in cli("calibrate", times).err
    assert profile.read_text() == '{"format_version": 1}'
    assert "is in use" in cli("calibrate", times, "--out", times, "--force").err
    assert "not a regular file" in cli("calibrate", times, "--out", ".", "--force").err
    with profile.open() as reader:  # as a server that is in the middle of a solve
        assert cli("calibrate", times, "--force").code == 0
        assert reader.read() == '{"format_version": 1}'
    assert json.loads(profile.read_text())["constants"]


def test_two_architectures_need_a_choice(cli, times):
    times.write_text(as_csv(timed() + timed(lambda _: 9.0, soc="950PR_9599")))
    assert "one architecture" in cli("calibrate", times).err
    assert "no time is of Ascend910B3" in cli("calibrate", times, "--soc", "910b3").err
    assert "architecture 2201" in cli("calibrate", times, "--soc", "910b2").out


def test_a_chip_is_chosen_whatever_its_l2_held(cli, times):
    header, *rows = times.read_text().splitlines()
    states = [",0.5,false", ",0,true"]
    lines = [row + states[number % 2] for number, row in enumerate(rows)]
    times.write_text("\n".join([header + ",warm,in_model", *lines]))
    report = json.loads(cli("calibrate", times, "--soc", "910b2", "--format", "json").out)["report"]
    assert report["tilings"] == len(rows)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ROW + "2.5",
        "Runs\n\nKernel;SoC;Shape;DType;tiling_key;Cores;per_core;choices.tile;Task Duration(us)\n"
        "add_example_v2;910B2;4096;float32;0;2;2048;1024;2,5",
        HEADER.replace("time_us", "time_us,measured_us") + ROW + "7,2.5",
    ],
)
def test_ways_to_write_a_row(times, text):
    times.write_text(text)
    ((tiling, time_us, basis),) = from_csv(times)
    assert tiling.choices == {"tiling_key": 0, "cores": 2, "per_core": 2048, "tile": 1024}
    assert (time_us, basis) == (2.5, "measured")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "header row"),
        (HEADER + ROW + "2.5", "at least 8 different tilings, not 1"),
        (HEADER + ROW, "line 2: time_us: is required"),
        (HEADER + ROW + "nan", "line 2: time_us"),
        (HEADER + ROW + "2.5e-6", "line 2: time_us: 2.5e-06 is not a launch's time"),
        (HEADER + ROW.replace(" tile=1024", "") + "2", "the choice tile is missing"),
        (HEADER + ROW.replace("tiling_key=0", "") + "2", "tiling_key is missing"),
        (HEADER + ROW.replace("tile=", "tiles=") + "2", "Did you mean 'tile'"),
        (HEADER + ROW.replace("cores=2", "cores=99") + "2", "line 2: "),
    ],
)
def test_bad_rows_are_named_and_nothing_is_written(cli, times, text, message):
    times.write_text(text)
    result = cli("calibrate", times)
    assert (result.code, times.with_name("profile.json").exists()) == (2, False)
    assert message in result.err

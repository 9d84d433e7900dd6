"""What a store gives to a solve, and how a store is named."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

import tiler
from tests.test_stored import SOFTMAX, STORED
from tests.test_tuning import ADD, ONE_TILING, Device
from tiler.kernels import add_example_v2, registry
from tiler.store.location import locate
from tiler.tuning.measurements import measurements


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "a b?#%20.db"
    return tiler.tune(**ADD, runner=Device(), trials=2, store=path, label="one")


@pytest.fixture
def store(tuned, tmp_path):
    return shutil.copy(tuned.tuning.store, tmp_path / "tuning.db")


def execute(store, statement):
    with closing(sqlite3.connect(store)) as connection, connection:
        connection.execute(statement)


def test_a_solve_gets_the_winner_checked_and_marked(tuned, store):
    for name in (store, f"sqlite:///{store}"):
        answer = tiler.solve(**ADD | {"soc": "910b2", "dtype": "fp32"}, store=name)
        assert answer.data == tuned.data != tiler.solve(**ADD).data
        assert answer.tuned == (8, "measured", "one")
        assert answer.check.ok


@pytest.mark.parametrize("other", [{"max_cores": 47}, {"pin": {"tiling_key": 0}}, {"soc": "910B1"}])
def test_a_winner_is_for_the_whole_request(store, other):
    assert tiler.solve(**ADD | other, store=store).tuned is None


def test_a_new_winner_shows_at_once_and_two_need_a_label(store):
    tiler.tune(**ADD, runner=lambda _: 3, trials=1, store=store, label="two")
    assert tiler.solve(**ADD, store=store, label="two").tuned == (3, "measured", "two")
    with pytest.raises(tiler.InvalidRequest, match="name one of 'one', 'two'"):
        tiler.solve(**ADD, store=store)


def test_a_simulated_result_never_passes_for_a_measured_one(store):
    for keys in (ADD, ONE_TILING):
        assert tiler.tune(**keys, trials=1, store=store, label="one").tuned.basis == "simulated"
    assert tiler.solve(**ONE_TILING, store=store, label="one").tuned is None
    assert tiler.solve(**ADD, store=store).tuned == (8, "measured", "one")
    bases = [basis for *_, basis in measurements(store)]
    assert (bases.count("measured"), bases.count("simulated")) == (6, 6)


def test_measurements_are_listed_by_label(tuned, store):
    rows = list(measurements(store, "one"))
    assert [time_us for _, _, time_us, _ in rows] == [10, 8, 8, 10, 8, 10]
    assert rows[1] == (tuned.request, tuned.choices, 8, "measured")
    with pytest.raises(tiler.InvalidRequest, match="Accepted: one"):
        list(measurements(store, "two"))


def other_bytes(s, problem, soc):
    return add_example_v2.KERNEL.model(s, problem, soc)._replace(workspace_bytes=32)


@pytest.mark.parametrize("change", [{"version": 99}, {"model": other_bytes}])
def test_a_changed_model_outdates_what_was_measured(store, monkeypatch, change):
    changed = replace(add_example_v2.KERNEL, **change)
    monkeypatch.setitem(registry._KERNELS, "add_example_v2", changed)
    assert tiler.solve(**ADD, store=store).tuned is None
    assert list(measurements(store)) == []


def test_reading_never_makes_a_store_nor_remembers_one(store, tmp_path):
    assert tiler.solve(**ADD, store=store).tuned
    store.unlink()
    for read in (lambda: tiler.solve(**ADD, store=store), lambda: list(measurements(store))):
        with pytest.raises(tiler.InvalidRequest, match="does not exist"):
            read()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: execute(path, "UPDATE tiler_format SET version = 2"), "has format 2"),
        (lambda path: path.write_text("notes of mine\n" * 20), "is not a database"),
    ],
)
def test_a_file_that_is_no_store_of_ours_is_refused_and_left_alone(store, spoil, cause):
    spoil(store)
    before = store.read_bytes()
    for use in (tiler.solve, tiler.tune):
        with pytest.raises(tiler.InvalidRequest, match=cause):
            use(**ADD, store=store)
    assert store.read_bytes() == before


def test_a_store_that_was_left_half_made_is_completed(store):
    for statement in ("DELETE FROM tiler_format", "DROP TABLE tiler_studies"):
        execute(store, statement)
    with pytest.raises(tiler.InvalidRequest, match="holds no tuning results"):
        tiler.solve(**ADD, store=store)
    assert tiler.tune(**ONE_TILING, runner=lambda _: 2, store=store).tuned.time_us == 2


@pytest.mark.parametrize(
    ("url", "printed"),
    [
        ("postgresql://me:s3cret@db:5433/tuning", "postgresql://me:***@db:5433/tuning"),
        ("postgres://me:s3cret%40@db/tuning", "postgresql://me:***@db/tuning"),
        ("postgresql+psycopg://me@db/tuning?password=s3cret", "postgresql://me@db/tuning"),
        ("postgresql://me:a@s3cret@db/tuning", "stray @"),
        ("postgresql://me:s3cret/tuning", "malformed"),
        ("postgresql:/me:s3cret@db/tuning", "malformed"),
        ("mysql://me:s3cret@db/tuning", "not supported"),
        ("host=db password=s3cret", "connection string"),
        ("host=db password = s3cret", "connection string"),
        ('"postgresql://me:s3cret@db/tuning"', "connection string"),
        ("jdbc:postgresql://me:s3cret@db/tuning", "connection string"),
        ("postgresql//me:s3cret@db/tuning", "connection string"),
        ("me:s3cret@db/tuning", "connection string"),
        ("postgresql://db/tuning?user=me&pwd=s3cret", "postgresql://db/tuning?user=me"),
        ("/runs/12:30/me@lab.db", "/runs/12:30/me@lab.db"),
        ("sqlite://", "outlast"),
    ],
)
def test_no_password_is_printed(url, printed):
    try:
        text = str(locate(url))
    except tiler.InvalidRequest as error:
        text = str(error)
    assert printed in text
    assert "s3cret" not in text


def test_looking_up_a_winner_loads_no_optuna(store):
    script = (
        f"import sys, tiler; assert tiler.solve(**{ADD}, store=sys.argv[1]).tuned;"
        "assert not {'optuna', 'scipy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, store], check=True)


def test_a_mistyped_label_is_refused(cli, store):
    with pytest.raises(tiler.InvalidRequest, match="Did you mean 'one'"):
        tiler.solve(**ADD, store=store, label="onr")
    sweep = [
        "sweep",
        "--kernel",
        "add_example",
        "--soc",
        "910B2",
        "--shape",
        "8",
        "--dtype",
        "fp32",
    ]
    assert cli(*sweep, "--store", store, "--label", "onr")[:2] == (2, "")
    retile = ["retile", STORED.parent / "source/halve", "--out", store.with_name("copy")]
    # Neither of these solves a request: the model's nodes are dynamic, and the folder has no study.
    for command in (["graph", STORED / "tilings_1.onnx"], retile):
        refused = cli(*command, "--soc", "910B2", "--store", store, "--label", "onr")
        assert (refused.code, "Did you mean 'one'" in refused.err) == (2, True)


def test_a_winner_belongs_to_the_contents_of_its_kernel_file(tmp_path):
    file, store = tmp_path / "mine.py", tmp_path / "tuning.db"
    request = {"kernel": "softmax", "soc": "910B2", "shape": [64, 64], "dtype": "float16"}

    def load(text):
        file.write_text(text)
        tiler.load_kernel_file(file)

    load(SOFTMAX.read_text())
    tiler.tune(**request, runner=lambda _: 3, trials=1, store=store, label="one")
    load(SOFTMAX.read_text() + "EDITED = True\n")
    assert tiler.solve(**request, store=store).tuned is None
    assert list(measurements(store)) == []
    load(SOFTMAX.read_text())
    assert tiler.solve(**request, store=store).tuned.time_us == 3


def test_a_winner_that_fails_its_check_gives_way_to_the_untuned_answer(store, monkeypatch):
    def replay(machine, problem, fields):  # right for the untuned answer alone
        lost = {} if fields == untuned else {"totalNum": 5}
        add_example_v2.KERNEL.replay(machine, problem, fields | lost)

    untuned, changed = tiler.solve(**ADD).fields, replace(add_example_v2.KERNEL, replay=replay)
    monkeypatch.setitem(registry._KERNELS, "add_example_v2", changed)
    answer = tiler.solve(**ADD, store=store)
    assert answer.tuned is None and "the stored winner is not used" in answer.notes[0]

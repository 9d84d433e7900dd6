"""`tiler.tune`: what it measures, what it names, and what it remembers."""

import math
import random
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import tiler
from tiler.kernels import add_example_v2, registry
from tiler.solver.building import task_of, tiling_at
from tiler.tuning.archive import archive_of
from tiler.tuning.final import decide, next_repeat
from tiler.tuning.runners import runner_for
from tiler.tuning.runs import Run
from tiler.tuning.strategy import Strategy

ADD = {"kernel": "add_example_v2", "soc": "Ascend910B2", "shape": [1_000_003], "dtype": "float32"}
CUMSUM = {"kernel": "cumsum", "soc": "950PR_9599", "shape": [720, 1280], "dtype": "float32"}
CUMSUM |= {"attrs": {"axis": 0}}
ONE_TILING = {"kernel": "add_example", "soc": "Ascend910B2", "shape": [16], "dtype": "float32"}


@pytest.fixture(autouse=True)
def data_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("HOME", str(tmp_path))


class Device:
    """Remembers what it was given. By default, all but the untuned answer take 8 us."""

    def __init__(self, time_of=lambda tiling: 10 if is_untuned(tiling) else 8):
        self.seen = []
        self._time_of = time_of

    def __call__(self, tiling):
        self.seen.append(tiling)
        return self._time_of(tiling)


def is_untuned(tiling):
    return tiling.launch == tiler.solve(**tiling.request).launch


def trials_of(keys, time_of, count):
    """The strategy's trials, with no store."""
    strategy, runs = Strategy(tiler.solve(**keys), "bounds"), ()
    while len(runs) < count and (tiling := strategy.next_trial(runs)):
        runs += (Run(len(runs), "trial", tiling, "done", time_of(tiling)),)
    return strategy, runs


def test_ten_trials_find_what_the_model_does_not_know(tmp_path):
    def time_of(tiling):  # 6 cores are best, where the model wants about 20
        return 20 + 8 * math.log2(tiling.block_dim / 6) ** 2

    device = Device(time_of)
    winner = tiler.tune(**ADD, runner=device)
    report = winner.tuning
    assert winner.tuned == (time_of(winner), "measured", report.label)
    assert winner.tuned.time_us < 23
    assert report.untuned_us == time_of(tiler.solve(**ADD)) > 30
    assert report.gain == pytest.approx(1 - report.time_us / report.untuned_us)
    assert (len(report.trials), len(report.repeats), len(device.seen)) == (10, 4, 14)
    assert is_untuned(device.seen[0])
    assert len({tiling.launch for tiling in device.seen[:10]}) == 10
    assert all(tiling.check.ok for tiling in device.seen)
    assert tiler.check(winner.to_dict()).ok
    assert Path(report.store).is_relative_to(tmp_path)
    assert [path.name for path in Path(report.store).parent.iterdir()] == ["tuning.db"]


@pytest.mark.parametrize(
    ("keys", "slowdown"),
    [
        (ADD, lambda tiling: 1.5 if tiling.choices["tile"] > 2000 else 1),
        (ADD, lambda tiling: 1.4 if tiling.choices["tile"] % 512 == 0 else 1),
        (CUMSUM, lambda t: 1.8 if t.tiling_key == tiler.solve(**CUMSUM).tiling_key else 1),
    ],
)
def test_the_search_gets_round_a_cliff_or_a_slow_key(keys, slowdown):
    _, runs = trials_of(keys, lambda tiling: slowdown(tiling) * tiling.cost.time_us, 7)
    assert min(run.time_us for run in runs) < 1.15 * runs[0].tiling.cost.time_us


def test_the_archive_has_a_fast_legal_tiling_on_either_side_of_a_cliff():
    request = tiler.solve(**ADD, max_cores=20).parsed
    archive = archive_of(task_of(request), risk=0)
    times, cores, choices = archive.columns
    for tile in (1024, 4096):
        row = np.where((choices["tile"] <= tile) & (cores <= 8), times, np.inf).argmin()
        pinned = tiler.solve(**ADD, pin={"tile": tile}, max_cores=8)
        assert tiling_at(request, archive.choices(row)).cost.time_us < 1.03 * pinned.cost.time_us
    assert cores.max() == 20


def test_one_disturbed_run_does_not_hide_a_gain():
    strategy, runs = trials_of(ADD, lambda tiling: 10 if is_untuned(tiling) else 9, 2)
    while tiling := next_repeat(strategy, runs):
        time_us = 40 if len(runs) == 3 else 10 if is_untuned(tiling) else 9
        runs += (Run(len(runs), "repeat", tiling, "done", time_us),)
    assert decide(strategy, runs)[1:3] == (9, 10)


def test_trials_differ_and_keep_to_limits():
    keys = {
        "kernel": "dequantize",
        **registry.find_kernel("dequantize").examples[0],
        "max_cores": 7,
    }
    _, runs = trials_of(keys, lambda tiling: tiling.cost.time_us, 5)
    assert len({run.tiling.launch for run in runs}) == 5
    assert all(run.tiling.block_dim <= 7 and run.tiling.check.ok for run in runs)


def test_trials_keep_to_pins_and_end_when_no_tiling_is_left():
    pin = {"cores": [2, 4], "tile": [64, 256, 1024]}
    _, runs = trials_of({**ONE_TILING, "shape": [16384], "pin": pin}, lambda _: 5, 10)
    tried = sorted((run.tiling.block_dim, run.tiling.choices["tile"]) for run in runs)
    assert tried == [(cores, tile) for cores in pin["cores"] for tile in pin["tile"]]


def test_a_tiling_that_fails_its_check_never_reaches_the_runner(monkeypatch):
    untuned = tiler.solve(**ADD)

    def model(s, problem, soc):  # wrong for all other core counts
        plan = add_example_v2.KERNEL.model(s, problem, soc)
        lost = {"totalNum": 5}
        return plan._replace(
            fields=lambda: plan.fields() | ({} if plan.block_dim == untuned.block_dim else lost)
        )

    faulty = replace(add_example_v2.KERNEL, name="faulty", model=model)
    monkeypatch.setitem(registry._KERNELS, "faulty", faulty)
    _, runs = trials_of({**ADD, "kernel": "faulty"}, lambda _: 5, 4)
    assert [run.tiling.block_dim for run in runs] == [untuned.block_dim] * 4


@pytest.mark.parametrize(("gain", "least", "most"), [(0, 0, 0), (0.15, 10, 10)])
def test_only_a_gain_above_the_noise_replaces_the_untuned_answer(gain, least, most):
    strategy, trials = trials_of(ADD, lambda _: 1, 4)
    draw, replaced = random.Random(0), 0

    def time_of(tiling):
        return (1 if is_untuned(tiling) else 1 - gain) * draw.gauss(100, 2)

    for _ in range(10):
        runs = [run._replace(time_us=time_of(run.tiling)) for run in trials]
        while tiling := next_repeat(strategy, runs):
            runs.append(Run(len(runs), "repeat", tiling, "done", time_of(tiling)))
        replaced += not is_untuned(decide(strategy, runs).winner)
    assert least <= replaced <= most


def test_with_no_noise_the_fastest_trial_wins():
    strategy, trials = trials_of(ADD, lambda _: 1, 4)
    for fastest in range(4):
        times = {run.tiling.launch: 9.95 if run.number == fastest else 10 for run in trials}
        runs = [run._replace(time_us=times[run.tiling.launch]) for run in trials]
        while tiling := next_repeat(strategy, runs):
            runs.append(Run(len(runs), "repeat", tiling, "done", times[tiling.launch]))
        assert decide(strategy, runs).winner.launch == trials[fastest].tiling.launch


@pytest.mark.parametrize("again", [10, "crash"])
def test_one_lucky_run_does_not_win(again):
    device = Device(lambda t: 10 if is_untuned(t) else 1 if len(device.seen) == 2 else again)
    winner = tiler.tune(**ADD, runner=device, trials=2)
    assert is_untuned(winner)
    assert (winner.tuning.kept_untuned, winner.tuning.gain) == (True, 0)


@pytest.mark.parametrize("nonsense", [math.nan, math.inf, 0, -1, None, "3", True, 10**400])
def test_nonsense_is_never_a_time(nonsense):
    tiling = tiler.solve(**ADD)
    assert "is not a time" in runner_for(lambda _: nonsense, tiling.parsed, None).outcome(tiling)


def test_a_callable_that_hangs_times_out():
    tiling, release = tiler.solve(**ADD), threading.Event()
    outcome = runner_for(lambda _: release.wait(30), tiling.parsed, 0.01).outcome(tiling)
    release.set()
    assert outcome == "timed out after 0.01 s"


def test_callables_for_other_builds_get_other_labels():
    def bound_to(path):
        return lambda tiling: len(path)

    def run(path, tiling):
        return 1

    runners = [bound_to("a"), bound_to("b"), partial(run, "a"), partial(run, Path("b")), Device()]
    labels = [runner_for(runner, None, None).label for runner in [*runners, bound_to("a")]]
    assert len(set(labels)) == 5
    assert labels[0] == labels[-1]


def test_the_untuned_answer_may_fail():
    winner = tiler.tune(**ADD, runner=lambda tiling: 8 / (not is_untuned(tiling)), trials=2)
    assert (winner.tuned.time_us, winner.tuning.gain) == (8, None)
    assert winner.tuning.trials[0].error == "ZeroDivisionError: division by zero"


def test_a_study_that_only_failed_says_why_and_starts_anew():
    with pytest.raises(tiler.TilerError, match=r"2 runs: ZeroDivisionError: .* \(2x\)"):
        tiler.tune(**ADD, runner=lambda _: 1 / 0, trials=2, label="build")
    report = tiler.tune(**ADD, runner=Device(), trials=2, label="build").tuning
    assert [run.time_us for run in report.trials] == [10, 8]


def test_a_winner_that_later_fails_is_withdrawn_and_leaves_no_dead_study(tmp_path):
    store = tmp_path / "tuning.db"
    tune = partial(tiler.tune, **ADD, label="build", store=store)
    winner = tune(runner=Device(), trials=2)
    assert tiler.solve(**ADD, store=store).data == winner.data != tiler.solve(**ADD).data
    with pytest.raises(tiler.TilerError, match="ZeroDivisionError"):
        tune(runner=lambda _: 1 / 0, trials=3)
    assert tiler.solve(**ADD, store=store).tuned is None
    assert [run.state for run in tune(runner=Device(), trials=3).tuning.trials] == ["done"] * 3


def test_an_untuned_answer_that_keeps_failing_does_not_win():
    strategy, runs = trials_of(ADD, lambda tiling: 5 if is_untuned(tiling) else 9, 2)
    while tiling := next_repeat(strategy, runs):
        outcome = ("failed", None) if is_untuned(tiling) else ("done", 9)
        runs += (Run(len(runs), "repeat", tiling, *outcome),)
    assert not is_untuned(decide(strategy, runs).winner)


def test_an_interrupted_run_resumes_and_a_finished_one_is_only_read():
    def interrupted(tiling):
        if len(first.seen) == 3:
            raise KeyboardInterrupt
        return 9

    first, second, tune = Device(interrupted), Device(), partial(tiler.tune, **ADD, label="build")
    with pytest.raises(KeyboardInterrupt):
        tune(runner=first, trials=3)
    winner = tune(runner=second, trials=3)
    assert [run.time_us for run in winner.tuning.trials] == [9, 9, 8]
    assert second.seen[0].launch == first.seen[2].launch
    assert (winner.tuning.reused, len(second.seen)) == (2, runs := 1 + len(winner.tuning.repeats))
    assert tune(runner=second, trials=3).data == winner.data
    assert len(second.seen) == runs
    report = tune(runner=second, trials=4).tuning
    assert (len(report.trials), len(second.seen)) == (4, 2 + len(report.repeats))


def test_workers_share_a_study_and_measure_no_tiling_twice():
    device, both_busy = Device(), threading.Barrier(2, timeout=60)
    winners = []

    def work():
        waits = [both_busy.wait]

        def runner(tiling):
            while waits:
                waits.pop()()
            return device(tiling)

        winners.append(tiler.tune(**ADD, runner=runner, trials=4, label="build"))

    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert winners[0].data == winners[1].data
    assert len({tiling.launch for tiling in device.seen[:4]}) == 4
    assert len(device.seen) == 8


@pytest.mark.parametrize(
    ("key", "value"),
    [("trials", 0), ("trials", 1001), ("timeout", math.nan), ("label", "a\nb"), ("runner", 3)],
)
def test_bad_arguments_are_named_before_a_store_is_made(tmp_path, key, value):
    with pytest.raises(tiler.InvalidRequest) as refusal:
        tiler.tune(**ADD, **{key: value})
    assert refusal.value.key == key
    assert not list(tmp_path.iterdir())

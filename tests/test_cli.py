import json
import shlex
from importlib.metadata import version

import pytest

import tiler
from tests.helpers import EXPAND, changed
from tiler.kernels.replaying import Replay

SOLVE = shlex.split("solve expandv --soc 910b2 --shape 8,1 --dtype half --attr out_shape=8,4096")


def test_every_format_holds_the_librarys_answer(cli):
    tiling = tiler.solve(**EXPAND, check="auto")
    assert json.loads(cli(*SOLVE, "--format", "json").out) == tiling.to_dict()
    raw = cli(*SOLVE, "--format", "bin")
    assert raw.raw == tiling.data
    assert raw.err.split()[:2] == ["block_dim", str(tiling.block_dim)]
    assert (
        "static_assert(sizeof(tiler_expandv_ExpandvTilingData) == 400"
        in cli(*SOLVE, "--format", "header").out
    )
    assert "ok (full)" in cli(*SOLVE).out


@pytest.mark.parametrize(
    ("more", "code", "says"),
    [
        (["--pin", "cores=64"], 1, "core_count"),
        (["--pin", "cores"], 2, "NAME=VALUE"),
        (["--attr", "out_shape=1"], 2, "twice"),
        (["--shape", "8,1.5"], 2, "whole number"),
        (["--shape", "B,1"], 2, "dynamic"),
        (["--format", "xml"], 2, "table"),
        (["--kernel-file", "missing.py"], 2, "missing.py"),
    ],
)
def test_errors_go_to_stderr_with_their_exit_code(cli, more, code, says):
    result = cli(*SOLVE, *more)
    assert (result.code, result.out) == (code, "")
    assert says in result.err


def test_a_trace_is_written_for_perfetto(cli, tmp_path):
    assert cli(*SOLVE, "--trace", tmp_path / "trace.json").code == 0
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert any(event["name"] == "DataCopy" for event in events)


def test_check_judges_each_line(cli, tmp_path):
    tiling, file = tiler.solve(**EXPAND), tmp_path / "answers.jsonl"
    lines = [json.dumps(tiling.to_dict()), "", "{", json.dumps(changed(tiling, block_dim=1))]
    file.write_text("\n".join(lines))
    result = cli("check", file, "--format", "json")
    verdicts = [json.loads(line) for line in result.out.splitlines()]
    assert [(v["line"], v["ok"]) for v in verdicts] == [(1, True), (3, False), (4, False)]
    assert (result.code, result.err) == (1, "1 of 3 ok\n")


def test_check_replays_a_repeated_answer_once(cli, tmp_path, monkeypatch):
    tiling, file, runs = tiler.solve(**EXPAND), tmp_path / "answers.jsonl", []
    answers = [tiling.to_dict(), changed(tiling, block_dim=1)] * 3
    file.write_text("\n".join(map(json.dumps, answers)))
    run = Replay.run
    monkeypatch.setattr(Replay, "run", lambda replay: runs.append(replay) or run(replay))
    assert cli("check", file, "--level", "bounds").err == "3 of 6 ok\n"
    assert len(runs) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("indent", [None, 2])
def test_check_reads_a_file_as_shells_and_editors_save_it(cli, tmp_path, encoding, indent):
    file = tmp_path / "answer.json"
    file.write_text(json.dumps(tiler.solve(**EXPAND).to_dict(), indent=indent), encoding=encoding)
    assert cli("check", file)[:2] == (0, "line 1: ok (full)\n")


def test_an_empty_file_does_not_pass(cli, tmp_path):
    (tmp_path / "empty").touch()
    assert cli("check", tmp_path / "empty").code == 2


def test_the_lists(cli):
    assert cli("--version").out == f"{version('ascend-tiler')}\n"
    assert "--attr out_shape" in cli("kernels").out
    socs = {soc["name"]: soc for soc in json.loads(cli("socs", "--format", "json").out)}
    assert (socs["Ascend910B3"]["vector_cores"], socs["Ascend910B3"]["ub_bytes"]) == (40, 196352)
    for kernel in json.loads(cli("kernels", "--format", "json").out):
        assert all(tiler.solve(**example, check="auto").check.ok for example in kernel["examples"])

"""`tiler sweep`, from files to its output, summary and report."""

import csv
import io
import json
import os
import re
import sys
from pathlib import Path

import pytest

import tiler
from cost_models.constants import shipped_constants
from tiler.sweep import work
from tiler.sweep.formats import Outcome

EXAMPLES = Path(__file__).parents[1] / "examples"
ADD = {"kernel": "add_example_v2", "soc": "Ascend910B2", "shape": [4096], "dtype": "float32"}
OPTIONS = ["--kernel", "add_example_v2", "--soc", "910b2", "--dtype", "fp32"]
RANGE = [*OPTIONS, "--shape", "0..4000:1000", "--check", "none"]  # the first row is an error


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(*records, name="in.jsonl"):
    texts = [record if isinstance(record, str) else json.dumps(record) for record in records]
    Path(name).write_text("\n".join(texts) + "\n")
    return name


def rows_of(result):
    return [json.loads(line, parse_constant=pytest.fail) for line in result.out.splitlines()]


def test_a_line_is_the_answer_of_solve_checked_by_default(cli):
    result = cli("sweep", *OPTIONS, "--shape", "4096", "--max-cores", 4, "--pin", "tile=512")
    answer = tiler.solve(**ADD, max_cores=4, pin={"tile": 512}, check="auto")
    assert (result.code, rows_of(result)) == (0, [answer.to_dict()])
    assert "1 of 1 requests tiled" in result.err


def test_one_bad_row_costs_only_that_row(cli):
    bad = [
        "{broken",
        "7",
        '{"kernel": "add_example_v2", "shape": [NaN], "soc": "\\ud800"}',
        '{"shape": ' + "[" * 900 + "]" * 900 + "}",
        {**ADD, "weight": -1},
        {**ADD, "kernel": "add_example", "shape": [7]},
        {"request": None, "data": 5},
    ]
    result = cli("sweep", written(*bad, ADD), "--check", "none", "--attr", "axis=0")
    *errors, last = rows_of(result)
    assert [(row["line"], "request" in row) for row in errors] == [(n, True) for n in range(1, 8)]
    assert (result.code, last["request"]["shape"]) == (1, [4096])
    assert "failed: 7" in result.err
    assert len(cli("sweep", "in.jsonl", "--format", "csv").out.splitlines()) == 9


def test_a_crash_in_a_kernel_costs_only_its_row(cli, monkeypatch):
    solve = work.solve_request
    monkeypatch.setattr(
        work, "solve_request", lambda r, *rest: solve(r, *rest) if r.shape[0] < 4000 else 1 / 0
    )
    rows = rows_of(cli("sweep", *RANGE))
    assert ["data" in row for row in rows] == [False, True, True, True, False]
    assert "ZeroDivisionError" in rows[-1]["error"]


def test_options_fill_in_what_rows_leave_out(cli, monkeypatch):
    text = "shape,soc,exclusve\n8x8,,1\n9x9,Ascend950PR_9579,\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    options = "--kernel cumsum --soc 950PR_9599 --dtype fp16,fp32 --attr axis=1 --check none"
    result = cli("sweep", "-", *options.split())
    requests = [row["request"] for row in rows_of(result)]
    assert [(r["soc"][-4:], r["dtype"], r["attrs"]["axis"]) for r in requests] == [
        (chip, dtype, 1) for chip in ("9599", "9579") for dtype in ("float16", "float32")
    ]
    assert "their own soc keep it" in result.err
    assert "column 'exclusve' means nothing to cumsum" in result.err


def test_our_csv_reads_back(cli):
    source = written(
        {**ADD, "weight": 2.5, "max_cores": 3, "pin": {"tile": [512, 1024]}},
        {**ADD, "kernel": "expandv", "shape": [4, 1], "attrs": {"out_shape": [4, 8]}},
        {**ADD, "kernel": "elementwise", "attrs": {"vector_ops": ["Exp", "Abs"]}},
    )
    assert cli("sweep", source, "--out", "out.CSV").code == 0
    again = cli("sweep", "out.CSV")
    for first, second in zip(rows_of(cli("sweep", source)), rows_of(again), strict=True):
        assert second.pop("given")["speedup"] == 1
        assert second == first | {"line": second["line"]}
    assert "note" not in again.err


def test_text_from_the_input_stays_text(cli):
    source = written({**ADD, "kernel": "=1+1", "soc": "\t@A1", "dtype": "-x\x1b[2J\n+1;=2"})
    result = cli("sweep", source, "--format", "csv")
    (row,) = csv.DictReader(io.StringIO(result.out))
    assert (row["kernel"], row["soc"], row["dtype"]) == ("'=1+1", "' @A1", "'-x [2J +1;'=2")


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_a_sweep_resumes_from_wherever_it_stopped(cli, name):
    fresh = cli("sweep", *RANGE, "--out", name)
    whole = Path(name).read_bytes()
    ends = [place + 1 for place, byte in enumerate(whole) if byte == ord("\n")]
    for cut in sorted({0, 5, *ends, *(end - 1 for end in ends), ends[2] + 9}):
        Path(name).write_bytes(whole[:cut])
        resumed = cli("sweep", *RANGE, "--out", name, "--resume")
        assert Path(name).read_bytes() == whole
        assert (resumed.code, resumed.err.splitlines()[1:]) == (1, fresh.err.splitlines()[1:])
    assert "5 kept from before" in resumed.err


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([*RANGE], "exists"),
        ([*RANGE, "--resume", "--max-cores", "2"], "another request"),
        ([*RANGE, "--resume", "--check", "bounds"], "other options"),
        ([*OPTIONS, "--shape", "0/1000", "--resume"], "more rows"),
        ([*OPTIONS, "--shape", "9..1", "--overwrite"], "empty"),
    ],
)
def test_an_existing_file_is_kept(cli, name, options, cause):
    cli("sweep", *RANGE, "--out", name)
    before = Path(name).read_bytes()
    result = cli("sweep", *options, "--out", name)
    assert (result.code, Path(name).read_bytes()) == (2, before)
    assert cause in result.err


@pytest.mark.parametrize(
    "options",
    [
        ["--out", "mine.csv", "--resume"],
        ["--out", "mine.csv", "--format", "jsonl", "--resume"],
        ["--out", "x", "--report", "mine.csv", "--resume"],
        ["--report", "mine.csv"],
        ["--out", "./in.jsonl", "--overwrite"],
        ["--out", "mine.csv", "--report", "mine.csv", "--overwrite"],
        ["--out", "mine.csv", "--overwrite", "--profile", "absent.json"],
        ["--out", "mine.csv", "--overwrite", "--store", "absent.db"],
        ["--out", "mine.csv", "--overwrite", "--attr", "axsi=1"],
    ],
)
def test_someone_elses_file_is_never_lost(cli, options):
    Path("mine.csv").write_text("precious")
    assert cli("sweep", written(ADD), *options).code == 2
    assert Path("mine.csv").read_text() == "precious"
    assert json.loads(Path("in.jsonl").read_text()) == ADD


def test_overwrite(cli):
    Path("out").write_text(cli("sweep", *RANGE).out * 10)
    cli("sweep", *RANGE, "--out", "out", "--overwrite")
    assert Path("out").read_text() == cli("sweep", *RANGE).out


def slow_answer():
    answer = tiler.solve(**{**ADD, "shape": [1 << 20]}, pin={"cores": 1}).to_dict()
    del answer["request"]["pin"]
    return answer


def test_given_answers_are_judged_and_compared(cli):
    slow = slow_answer()
    wrong = {**tiler.solve(**ADD, pin={"cores": 2}).to_dict(), "block_dim": 1}
    source = written(slow, wrong, {"request": ADD, "error": "no"}, {**slow, "data": "?"})
    result = cli("sweep", source, "--check", "none")
    rows = rows_of(result)
    assert [row["given"]["verdict"] for row in rows] == ["ok", "wrong", "refused", "unchecked"]
    speedup = slow["cost"]["time_us"] / rows[0]["cost"]["time_us"]
    assert rows[0]["given"]["speedup"] == speedup > 2
    assert "line 2: output_unwritten" in result.err
    assert f"predicted {speedup:.2f}x as fast" in result.err
    assert result.code == 0


def test_a_calibration_profile_scores_both_sides(cli):
    constants = {"launch_us": shipped_constants(2201).launch_us + 10}
    profile = {"format_version": 1, "architecture": 2201, "basis": "measured"}
    written(profile | {"constants": constants}, name="chip.json")
    slow = slow_answer()
    (row,) = rows_of(cli("sweep", written(slow), "--profile", "chip.json"))
    assert row["given"]["time_us"] == pytest.approx(slow["cost"]["time_us"] + 10, abs=0.01)
    assert row["cost"]["time_us"] > 10


def test_processes_give_the_same_lines_and_get_the_kernel_files(cli):
    options = ["--kernel-file", EXAMPLES / "softmax.py", "--kernel", "softmax", *OPTIONS[2:]]
    options += ["--shape", "1..40,64", "--check", "none"]
    alone = cli("sweep", *options, "--jobs", 1)
    assert (alone.code, len(rows_of(alone))) == (0, 40)
    assert cli("sweep", *options, "--jobs", 2).out == alone.out


def test_a_worker_without_the_file_uses_the_copy_that_was_sent():
    sent = work.Shipped("/absent/kernel.py", b"text")
    assert work._local_copy(sent).read_bytes() == b"text"


def test_the_report(cli):
    source = written({**slow_answer(), "weight": 3}, {**ADD, "kernel": "<script>"}, ADD)
    cli("sweep", source, "--out", "out.csv", "--report", "report.html")
    page = Path("report.html").read_text()
    for text in ("Predicted time", "Cores used", "Share of the roofline", "Limiting pipe"):
        assert text in page
    assert page.index("over the given answers") < page.index("float32[1048576]")
    assert "&lt;script&gt;" in page
    assert "<script" not in page and "http:" not in page and "https:" not in page
    cli("sweep", source, "--out", "out.csv", "--report", "report.html", "--resume")
    assert Path("report.html").read_text().partition("</pre>")[2] == page.partition("</pre>")[2]


def test_a_narrow_range_of_times_still_has_an_axis():
    from tiler.sweep.charts import charts

    requests = [{**ADD, "shape": [size]} for size in (1, 10**6)]
    records = [
        {"request": r, "cost": {"time_us": t}} for r, t in zip(requests, (3, 7), strict=True)
    ]
    time_chart = charts("add", [Outcome.of(r)._replace(block_dim=1) for r in records])
    assert re.search(r">[46]</text>", time_chart.partition("Predicted time")[0])


def test_text_inside_json_in_a_cell_stays_text(cli):
    source = written({**ADD, "soc": "\uff1d1+1", "attrs": {"a": ";=1+1;"}})
    (row,) = csv.DictReader(io.StringIO(cli("sweep", source, "--format", "csv").out))
    assert (row["soc"][0], ";" in row["attrs"]) == ("'", False)
    assert json.loads(row["attrs"]) == {"a": ";=1+1;"}


def test_a_shape_that_may_be_one_number(cli):
    lists = cli("sweep", written("shape", '"16,384"', '"8,4096"'), *OPTIONS)
    assert (lists.code, rows_of(lists)[0]["request"]["shape"]) == (0, [16, 384])
    assert "is read as [16, 384]" in lists.err
    first, second = rows_of(cli("sweep", written("shape", '"16,384"', '"4,096"'), *OPTIONS))
    assert "ambiguous" in first["error"] and "thousands" in second["error"]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_resuming_sees_an_edited_answer_or_duration(cli, name):
    slow, profile = slow_answer(), (EXAMPLES / "op_summary.csv").read_text()
    for before, after in (
        ([slow, ADD], [{**slow, "block_dim": 2}, ADD]),
        ([profile], [profile.replace("31.2", "99.9")]),
    ):
        options = ["--out", name, "--soc", "910B2", "--check", "none"]
        cli("sweep", written(*before), *options, "--overwrite")
        assert "kept from before" in cli("sweep", "in.jsonl", *options, "--resume").err
        assert "has changed" in cli("sweep", written(*after), *options, "--resume").err


def test_resuming_sees_an_option_that_bears_on_only_the_earlier_rows(cli):
    profile = {"format_version": 1, "architecture": 2201, "basis": "measured"}
    written(profile | {"constants": {"launch_us": 10}}, name="chip.json")
    options = [written(ADD, {**ADD, "soc": "950PR_9599"}), "--out", "out", "--check", "none"]
    cli("sweep", *options)
    result = cli("sweep", *options, "--resume", "--profile", "chip.json")
    assert "line 1 came from another kernel file or profile" in result.err


@pytest.mark.parametrize(
    ("stream", "mode", "options"),
    [
        ("stdin", "r", ["--out", "in.jsonl", "--overwrite"]),
        ("stdin", "r", ["-", "--report", "in.jsonl", "--overwrite"]),
        ("stdout", "a", ["in.jsonl"]),
    ],
)
def test_an_input_is_kept_however_the_shell_redirects(cli, monkeypatch, stream, mode, options):
    with Path(written(ADD)).open(mode) as file, monkeypatch.context() as patch:
        patch.setattr(sys, stream, file)
        assert cli("sweep", *options).code == 2
    assert json.loads(Path("in.jsonl").read_text()) == ADD


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--attr", "cumsm.reverse=true"], "Did you mean 'cumsum'"),
        (["--attr", "cumsum.transpose_b=true"], "attrs of cumsum"),
        ([*RANGE, "--pin", "add.cores=1"], "prefix"),
        (["--out", "out.xlsx"], "name it .csv"),
    ],
)
def test_an_option_is_never_dropped_or_misleading(cli, options, cause):
    result = cli("sweep", *([] if "--shape" in options else [written(ADD)]), *options)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


def test_a_device_holds_nothing_to_resume(cli):
    assert cli("sweep", written(ADD), "--out", os.devnull, "--resume").code == 0


def test_a_column_named_type_does_not_make_a_profile(cli):
    result = cli("sweep", written("Shapes,Type", ",mine"), *OPTIONS, "--soc", "910B3")
    assert result.err.count("2  line 2: shape: is required\n") == 1

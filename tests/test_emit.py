import json
import subprocess

import pytest

import tiler
from benchmarks.generated import ask, build
from tests.emitted import EXAMPLES, PATTERNS, compare_with_the_library
from tests.helpers import ADD, EXPAND, changed, needs_compiler
from tiler.emit import emit_function, emit_table
from tiler.emit.header import c_header

CUMSUM = {"kernel": "cumsum", "soc": "Ascend950PR_9599", "dtype": "float32", "attrs": {"axis": 1}}


@needs_compiler
def test_headers_compile_together_and_give_the_librarys_bytes(tmp_path):
    compare_with_the_library(list(PATTERNS), 100, tmp_path)


@needs_compiler
def test_two_functions_of_one_name_never_pass_for_each_other(tmp_path):
    headers = [emit_function(ADD | {"shape": ["N"], "soc": soc}, "f") for soc in ("910B2", "910B4")]
    (tmp_path / "main.cpp").write_text(
        "".join(headers) + "bool found = f(nullptr, nullptr, nullptr);"
    )
    done = subprocess.run(["g++", "-fsyntax-only", "main.cpp"], cwd=tmp_path, capture_output=True)
    assert b"ambiguous" in done.stderr


def test_notes_reach_the_header():
    tiny = EXPAND | {"shape": [1], "attrs": {"out_shape": [3]}}
    assert "26 B past y" in emit_table([tiler.solve(**tiny)], "f")
    assert "30 B past y" in emit_function(tiny | {"attrs": {"out_shape": ["N"]}}, "f")
    ranges = dict.fromkeys(("min_shape", "max_shape"), ("A", "B", 1, "D", 1))
    two_structs = PATTERNS["per_tensor"] | {"shape": list("ABCDE"), "attrs": ranges}
    assert "keys [4] have another struct" in emit_function(two_structs, "f")


@needs_compiler
def test_a_table_finds_its_shapes_and_no_others(tmp_path):
    shapes = [[4, 100_000], [64, 8], [4, 99], [1, 1]]
    answers = [tiler.solve(**CUMSUM, shape=shape).to_dict() for shape in shapes]
    assert {answer["schedule_mode"] for answer in answers} == {0, 1}
    unstated = [{k: v for k, v in answer.items() if k != "schedule_mode"} for answer in answers]
    headers = {
        "whole": emit_table([*unstated, {"request": CUMSUM, "error": "no"}], "whole"),
        "picked": emit_table(
            [*answers, tiler.solve(**ADD)], "picked", CUMSUM | {"shape": [4, "R"]}
        ),
    }
    program = build(headers, tmp_path, ["-fsanitize=address,undefined"])
    *found, missing = ask(program, "whole", [*shapes, [4, 100]])
    assert all(r.answer.items() <= a.items() for r, a in zip(found, answers, strict=True))
    assert missing.answer is None
    hit, miss = ask(program, "picked", [[99], [8]])
    assert (hit.answer["data"], miss.answer) == (answers[2]["data"], None)


@pytest.mark.parametrize(
    ("second", "says"),
    [
        (lambda: changed(tiler.solve(**ADD), block_dim=1), "answer 2.*output_unwritten"),
        (lambda: tiler.solve(**ADD | {"dtype": "int32"}), "answer 2.*more than its sizes"),
        (lambda: tiler.solve(**ADD | {"shape": [99]}, max_cores=8), "answer 2.*other limits"),
        (lambda: tiler.solve(**ADD, max_ub_bytes=9999), "answer 2.*other limits"),
    ],
)
def test_a_table_takes_no_wrong_or_unlike_answer(second, says):
    with pytest.raises(tiler.InvalidRequest, match=says):
        emit_table([tiler.solve(**ADD), second()], "f")


def test_a_table_holds_the_limits_that_it_states():
    few, many = tiler.solve(**ADD, max_cores=8), tiler.solve(**ADD)
    pattern = ADD | {"shape": ["N"]}
    assert emit_table([many, few], "f", pattern | {"max_cores": 8}) == emit_table(
        [few], "f", pattern
    )
    assert '"max_cores": 8' in emit_table([few], "f", pattern)
    assert emit_table([few, many], "f", pattern | {"max_cores": 48}) == emit_table(
        [many], "f", pattern
    )


def softmax_with(tmp_path, changes):
    source = (EXAMPLES / "softmax.py").read_text()
    for old, new in changes.items():
        assert old in source
        source = source.replace(old, new)
    (tmp_path / "mine.py").write_text(source)
    tiler.load_kernel_file(tmp_path / "mine.py")
    return ADD | {"kernel": "softmax", "shape": ["R", 64]}


@pytest.mark.parametrize("bad", ["rows > 5_000_000", "(rows > 3) & (rows < 9)", "rows == 77777777"])
def test_a_model_is_checked_over_the_whole_range_and_at_its_edge(tmp_path, bad):
    tile = f"tv.where({bad}, 4000, tiles.size)"
    changes = {
        "cores.size, tiles.size), strict": f"cores.size, {tile}), strict",
        "    row_bytes = ": "    s.fits('rows', rows, 77_777_777)\n    row_bytes = ",
    }
    with pytest.raises(tiler.ModelError, match=r"with R = \d+, .*ub_overflow"):
        emit_function(softmax_with(tmp_path, changes), "f")


@needs_compiler
def test_reserved_words_in_a_struct_still_compile(tmp_path):
    changes = {
        '"rowsPerCore"': '"default"',
        '"rowsPerTile"': '"linux"',
        "SoftmaxTilingData": "unix",
    }
    pattern = softmax_with(tmp_path, changes)
    solved = c_header(tiler.solve(**pattern | {"shape": [9, 64]}))
    (tmp_path / "a.c").write_text(solved)
    (tmp_path / "a.cpp").write_text(solved + emit_function(pattern, "f", check=False))
    subprocess.run(["gcc", "-fsyntax-only", "a.c", "a.cpp"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("add_example --shape N --name a;b", "cannot name"),
        ("add_example --shape N --name int", "cannot name"),
        ("add_example --shape N --name linux", "cannot name"),
        ("add_example --shape N-1", "neither a size nor a name"),
        ("add_example --shape batchx4096", "such as B,4096"),
        ("add_example --shape=-1,4", "such as B,4096"),
        ("add_example --shape N --name size_t", "cannot name"),
        ("expandv --shape A --attr out_shape=B", "does not broadcast"),
        ("add_example", "shape: is required"),
    ],
)
def test_what_cannot_be_generated_is_refused(cli, arguments, says):
    result = cli("emit", *arguments.split(), "--soc", "910B2", "--dtype", "float32")
    assert (result.code, result.out) == (2, "")
    assert says in result.err


def test_the_command_prints_both_kinds_of_header(cli, tmp_path):
    arguments = "expandv --soc 910B2 --shape Bx1 --attr out_shape=BxH --dtype half --name f"
    assert cli("emit", *arguments.split()).out == emit_function(PATTERNS["rows"], "f")
    (tmp_path / "sweep.jsonl").write_text(json.dumps(tiler.solve(**ADD).to_dict()))
    printed = cli("emit", "--table", tmp_path / "sweep.jsonl", "--name", "g").out
    assert printed == emit_table([tiler.solve(**ADD)], "g")

"""The CSV and JSON Lines readers."""

import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiler.errors import InvalidRequest
from tiler.io import lines
from tiler.io.jsonl import read_records
from tiler.io.tables import Row, as_text, read_table, request_from_row

CLEAN = 'kernel,soc,shape,dtype,out_shape\nexpandv,910B2,"8,1",half,"8,64"\n'
REQUEST = {
    "kernel": "expandv",
    "soc": "910B2",
    "shape": [8, 1],
    "dtype": "half",
    "attrs": {"out_shape": [8, 64]},
}


def rows_of(text):
    data = text if isinstance(text, bytes) else text.encode()
    return list(read_table(io.BytesIO(data), ("shape",)))


def records_of(text):
    return list(read_records(io.BytesIO(text if isinstance(text, bytes) else text.encode())))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        ("形状表\n" + CLEAN.replace("\n", ",备注\n")).encode("gbk"),
        "sep=;\nMine, v2\n\nKernel;SoC;Shape;DType;Out Shape;\nexpandv;910B2;8,1;half;8,64;\n;;\n",
        "dtype\tchip\tshape\tkernel\tattrs.out_shape\nhalf\t910B2\t8x1\texpandv\t8 \xd7 64\n",
        "kernel, soc, shape, dtype, attrs\nexpandv, 910B2, [8, 1], half, out_shape=[8, 64]\n",
        'kernel,soc,shape,dtype,attrs\nexpandv,910B2,(8, 1),half,{"out_shape": [8, 64]}\n',
        "kernel,soc,shape,dtype,attrs\nexpandv,910B2,\uff18\uff0c1,half,\"{'out_shape': (8, 64)}\"",
        ',kernel,soc,shape,dtype,out_shape,why\n0,expandv,910B2,8 1,half,8 64,"two\nlines"\n',
        f"{CLEAN}\ufeff{CLEAN.splitlines()[0]}\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert [request_from_row(row) for _, row in rows_of(text)] == [REQUEST]


def test_a_bad_row_costs_only_itself():
    rows = rows_of('shape,dtype\n"8,1,half\n"8,2",half\n8,3,half\n[8,4,half\n"8,5",half\n')
    assert [(line, isinstance(row, Row)) for line, row in rows] == [
        (2, False),
        (3, True),
        (4, False),
        (5, False),
        (6, True),
    ]
    assert "quote that is not closed" in str(rows[0][1])


def test_a_lone_column_needs_no_quotes():
    assert rows_of("shape\n8,4096\n") == [(2, {"shape": "8,4096"})]


def test_limits_pins_and_attrs():
    row = {"kernel": "cumsum", "max_cores": "8.0", "attrs": "axis=-1; reverse=TRUE"}
    assert request_from_row(row | {"pin": "tiling_key=1001,1012", "pin_cores": "4"}) == {
        "kernel": "cumsum",
        "max_cores": 8,
        "attrs": {"axis": -1, "reverse": True},
        "pin": {"tiling_key": [1001, 1012], "cores": [4]},
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "header row"),
        ("shape,Shape\n1,2\n", "two columns"),
        ("kernel,shape,axis,attrs\ncumsum,8,0,axis=1\n", "twice"),
        ("kernel,shape,attrs\ncumsum,8,axis\n", "NAME=VALUE"),
    ],
)
def test_what_is_ambiguous_is_refused(text, cause):
    with pytest.raises(InvalidRequest, match=cause):
        [request_from_row(row) for _, row in rows_of(text)]


def first_number(separator, *cells):
    csv.writer(out := io.StringIO(), delimiter=separator).writerows(
        [["shape", "time"], *(["8", cell] for cell in cells)]
    )
    return rows_of(out.getvalue())[0][1].number("time")


@pytest.mark.parametrize(
    ("separator", "cells", "number"),
    [
        (",", ["1,234.5"], 1234.5),
        (",", ["-1,234,567"], -1234567),
        (",", ["295.068"], 295.068),
        (",", ["1.5E+03"], 1500),
        (",", ["1,200", "1,234.5"], 1200),
        (",", ["1,200", "12,5"], 1.2),
        (";", ["295,068"], 295.068),
        (";", ["1.234,5"], 1234.5),
        (";", ["1\xa0234,5"], 1234.5),
        (";", ["1\u2019234.5"], 1234.5),
        (";", ["1.850", "1580.172"], 1.85),
        (";", ["1.850", "0.900"], 1.85),
        (";", ["1.850", "2.000,5"], 1850),
    ],
)
def test_a_number_follows_its_column(separator, cells, number):
    assert first_number(separator, *cells) == number


@pytest.mark.parametrize(
    ("separator", "cells", "cause"),
    [
        (";", ["1.850", "950"], "1.850 is ambiguous; write 1850 if .* or 1.8500 if"),
        (";", ["1.850", "12,5"], "ambiguous"),
        (";", ["1,850", "12.5"], "ambiguous"),
        (",", ["1,850"], "ambiguous"),
        ("\t", ["1,850"], "ambiguous"),
        ("\t", ["1.850", "12,5"], "ambiguous"),
        (",", ["nan"], "not a number"),
        (",", ["#DIV/0!"], "not a number"),
    ],
)
def test_a_number_is_never_guessed(separator, cells, cause):
    with pytest.raises(InvalidRequest, match=f"time: .*{cause}"):
        first_number(separator, *cells)


@pytest.mark.parametrize("size", ["16\xa0384", "16\u202f384", "16'384", "16384,00", "16384.00"])
def test_a_size_that_a_spreadsheet_has_dressed_up(size):
    ((_, row),) = rows_of(f"shape;dtype\n{size};half\n")
    assert request_from_row(row)["shape"] == [16384]


def test_words_in_any_case_and_truth_in_the_spreadsheets_language():
    row = {"kernel": "cumsum", "reverse": "WAHR", "attrs": "Axis=1 exclusive=Faux"}
    assert request_from_row(row)["attrs"] == {"axis": 1, "exclusive": False, "reverse": True}
    assert request_from_row({"kernel": "dequantize", "mode": "scaled"})["attrs"]["mode"] == "SCALED"


CELLS = st.text("ab1 ,\t\"'=+-@\n#", min_size=1, max_size=8)


@settings(max_examples=150)
@given(st.lists(st.tuples(CELLS, CELLS), max_size=4), st.sampled_from(",;\t"))
def test_text_that_we_write_is_no_formula_and_reads_back(pairs, separator):
    cells = [["x", as_text(a), as_text(b)] for a, b in pairs]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in cells for cell in row)
    csv.writer(out := io.StringIO(), delimiter=separator).writerows([["shape", "a", "b"], *cells])
    read = [(row.get("a", ""), row.get("b", "")) for _, row in rows_of(out.getvalue())]
    spaced = str.maketrans("\t\n", "  ")
    assert read == [tuple(cell.translate(spaced).strip() for cell in pair) for pair in pairs]


@settings(max_examples=200)
@given(st.text('18,;"[](){}=x \n\0\uff0c', max_size=30), st.binary(max_size=4))
def test_no_junk_crashes_the_table_reader_or_costs_a_later_row(junk, noise):
    header, good = CLEAN.splitlines(keepends=True)
    rows = rows_of(f"{header}expandv,910B2,{junk}".encode() + noise + f"\n{good}".encode())
    assert request_from_row(rows[-1][1]) == REQUEST
    for _, row in rows:
        try:
            assert isinstance(row, InvalidRequest) or isinstance(request_from_row(row), dict)
        except InvalidRequest as error:
            assert error.key


@pytest.mark.parametrize(
    "text",
    [
        '{"a": "}\\""}\n\n{"a": 2}',
        '{"a": "}\\""}\r\n{"a": 2}\r\n'.encode("utf-16"),
        json.dumps([{"a": '}"'}, {"a": 2}]),
        json.dumps([{"a": '}"'}, {"a": 2}], indent=2),
        json.dumps({"a": '}"'}, indent=2) + "\n" + json.dumps({"a": 2}, indent=2),
    ],
)
def test_json_reads_the_same_however_it_was_saved(text):
    assert [record for _, record in records_of(text)] == [{"a": '}"'}, {"a": 2}]


@pytest.mark.parametrize("bad", ['{"a": ', "[8, 4096]", "[" * 5000, "[{", "{", "x"])
@pytest.mark.parametrize("place", [0, 1])
def test_a_bad_line_of_json_costs_only_itself(bad, place):
    texts = ['{"a": 1}', '{"a": 2}']
    texts.insert(place, bad)
    records = records_of("\n".join(texts))
    assert [line for line, _ in records] == [1, 2, 3]
    assert [record for _, record in records if isinstance(record, dict)] == [{"a": 1}, {"a": 2}]


def test_a_line_past_the_limit_is_one_bad_line(monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_CHARACTERS", 16)
    first, second = records_of('{"a": "' + "x" * 50 + '"}\n{"a": 2}\n')
    assert isinstance(first[1], InvalidRequest)
    assert second == (2, {"a": 2})

"""The parts of retile that need no compiler."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiler.machine.faults import Finding
from tiler.source.operator import Registration
from tiler.source.retile import confining, formulas
from tiler.source.retile.copying import write_copy
from tiler.source.retile.inference import Answers, best_reading
from tiler.source.retile.pretence import READS_COMPILE_INFO, can_rename_the_platform
from tiler.source.retile.trials import Trial
from tiler.source.retile.vetting import worst_unseen


def up(a, b):
    return -(-a // b)


def big_and_small(n, cores, tile):
    small, extra = divmod(up(n, 16), cores)
    small *= 16
    big = (small + 16) * (extra > 0)
    loops = up(small, tile)
    return {"a": small, "b": big, "c": extra, "d": loops, "e": small - (loops - 1) * tile}


def tail_core(n, cores, tile):
    share = up(up(n, cores), 256) * 256
    last = n - (cores - 1) * share
    return {"a": n, "b": share * 2, "c": last, "d": last // tile, "e": last % tile, "f": 6 * tile}


@pytest.mark.parametrize(
    ("host", "unit", "grain", "meanings"),
    [
        (
            big_and_small,
            *(16, 0),
            ["small", "big", "big_cores", "ceil_div(small, tile)", "(small - 1) % tile + 1"],
        ),
        (
            tail_core,
            *(1, 256),
            ["total", "big * itemsize", "small", "small // tile", "small % tile", "tile * 6"],
        ),
    ],
)
def test_fields_are_told_by_their_values_alone(host, unit, grain, meanings):
    draw = np.random.default_rng(0)
    total, cores = draw.integers(1 << 21, 1 << 25, 96), draw.integers(2, 49, 96)
    tile = draw.integers(8, 64, 96) * 128
    total[::4] -= total[::4] % (cores * tile * 2)[::4]
    fields = host(total, cores, tile) | {"noise": draw.integers(0, 1 << 20, 96)}
    reading = best_reading(Answers(total, cores, tile, fields, 2))
    assert (reading.unit, reading.grain) == (unit, grain)
    assert list(reading.meanings.values()) == meanings


@given(
    st.integers(1, 1 << 31),
    st.integers(1, 72),
    st.sampled_from([1, 8, 16, 128]),
    st.sampled_from([0, 128, 512]),
    st.integers(1, 100),
)
def test_a_split_covers_the_tensor_within_its_limits(total, most_cores, unit, grain, grains):
    known = {"total": total, "most_cores": most_cores, "unit": unit, "grain": grain}
    known |= {"tile_grain": 128, "most_tile": 128 * grains}
    split = formulas.TAIL_CORE if grain else formulas.BIG_AND_SMALL_CORES
    v = formulas.assign(split | formulas.EVEN_TILES, known)
    covered = v["big_cores"] * v["big"] + (v["cores"] - v["big_cores"]) * v["small"]
    assert total <= covered < total + unit
    assert 0 <= v["big_cores"] < v["cores"] <= most_cores
    assert 0 < v["small"] <= v["big"]
    assert 0 < v["tile"] <= v["most_tile"]
    assert up(v["big"], v["tile"]) == up(v["big"], v["most_tile"])


HOST = (
    b"// \xd6\xd0\xce\xc4 .Tiling(Split)\r\n"
    b'#include "a.h"\r\n#ifdef B\r\n#include "b.h"\r\n#endif\r\n'
    b"int Split(int); int Split2(int);\r\n"
    b"IMPL_OP(X)\r\n    .Tiling(\r\n        Split, 64).Parse(Split2);"
)


def test_the_edit_is_two_lines_and_keeps_every_other_byte(tmp_path):
    original, copy = tmp_path / "x", tmp_path / "copy"
    (original / "op_host").mkdir(parents=True)
    (tmp_path / "shared.h").write_text("linked")
    (original / "op_host/a.h").symlink_to("../../shared.h")
    (original / "dangling").symlink_to("nothing")
    (host := original / "op_host/x.cpp").write_bytes(HOST)
    host.chmod(0o444)
    diff = write_copy(original, copy, "x", Registration(host, 8, "Split", ""), "header")
    assert (copy / "op_host/x.cpp").read_bytes() == HOST.replace(
        b"#endif\r\n", b'#endif\r\n#include "x_retiled.h"\r\n'
    ).replace(b" Split, 64", b" x_retiled::Tiling<Split>, 64")
    assert host.read_bytes() == HOST
    assert not Path(copy / "op_host/a.h").is_symlink()
    assert (copy / "op_host/a.h").read_text() == "linked"
    assert (copy / "op_host/x_retiled.h").read_text() == "header"
    assert [line[0] for line in diff.splitlines()[2:] if line[0] in "+-"] == ["+", "-", "+"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("auto chip = PlatformAscendC(info);", True),
        ("PlatformAscendC* chip = PlatformAscendCManager::GetInstance();", False),
        ('auto chip = PlatformAscendC(info);\n#include "late.h"', False),
    ],
)
def test_the_platforms_class_is_renamed_only_where_that_breaks_nothing(code, expected):
    assert can_rename_the_platform(f'#include "a.h"\n{code}\n') == expected


@pytest.mark.parametrize(
    ("before", "after", "is_new"),
    [
        ("gm_write_within_512", "gm_write_last_block", False),
        ("gm_write_out_of_bounds", "gm_write_last_block", False),
        ("gm_write_last_block", "gm_write_within_512", True),
        ("gm_read_within_512", "gm_write_last_block", True),
    ],
)
def test_a_smaller_overrun_of_the_same_access_is_not_a_new_one(before, after, is_new):
    own, ours = (Trial(1, (), (Finding(kind, ""),)) for kind in (before, after))
    assert ours.brings_in(own) == is_new


def test_a_host_inside_one_conditional_gets_the_header_first_and_no_renaming(tmp_path):
    code = '#ifndef NO_HOST\n#include "a.h"\nIMPL_OP(X).Tiling(Split);\n#endif\n'
    (tmp_path / "x").mkdir()
    (host := tmp_path / "x/x.cpp").write_text(code, encoding="utf-8-sig")
    write_copy(host.parent, tmp_path / "copy", "x", Registration(host, 3, "Split", ""), "header")
    edited = (tmp_path / "copy/x.cpp").read_text(encoding="utf-8")
    assert edited.startswith('\ufeff#include "x_retiled.h"\n#ifndef')
    assert not can_rename_the_platform(code, needed_at=3)


def test_a_compile_info_is_wrapped_with_all_that_leads_to_its_context():
    found = READS_COMPILE_INFO.search("auto info = this->state.context_->GetCompileInfo<Info>();")
    assert found[0] == "this->state.context_->GetCompileInfo<Info>()"


@pytest.mark.parametrize(
    ("gains", "worst"),
    [
        ([1.0, 1.1, 1.21, 1.331, 1.4641], 1),
        ([1.0, 1.0, 1.0, 1.7, 1.7, 1.7, 1.7], 1),
        ([1.1, 2.2, 1.1, 2.2, 1.1], 1.1 / 4),
    ],
)
def test_jitter_in_the_gain_warns_of_a_loss_but_a_trend_or_a_step_does_not(gains, worst):
    assert worst_unseen(gains, gains) == pytest.approx(worst)


@pytest.mark.parametrize(
    ("own", "ours", "keeps"),
    [
        ((), (), True),
        (("output_unwritten", "2 B", 47), ("output_unwritten", "2 B", 3), True),
        (("output_unwritten", "2 B", 47), ("output_unwritten", "6 B", 47), False),
        (("output_unwritten", "2 B", 47), (), False),
        (("missing_sync", "32 B", 0), ("missing_sync", "32 B", 0), False),
    ],
)
def test_only_the_very_same_fault_in_global_memory_may_stay(own, ours, keeps):
    own, ours = (Trial(1, (Finding(*fault),) if fault else (), ()) for fault in (own, ours))
    assert ours.keeps_the_faults_of(own) == keeps


@given(st.integers(1, 999), st.sampled_from([1, 256]), st.booleans())
def test_the_border_of_a_fault_is_found_to_the_row(rows, row, is_above):
    first, seen = (1000 + rows) * row, [1415 * row, 1000 * row, 1999 * row]
    assert confining.border(lambda size: (size >= first) == is_above, row, seen) == first
    assert confining.border(lambda size: size == seen[0], row, seen) is None


def test_remainders_must_explain_every_size_that_was_seen():
    seen = [1449, 1024, 2047]
    assert confining.faulty_remainders(lambda n: n % 16 in (0, 15), 16, seen) == {0, 15, 16, 31}
    assert not confining.faulty_remainders(lambda n: n == 2047, 16, seen)

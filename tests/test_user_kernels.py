import json
import os
import subprocess
import sys

import numpy as np
import pytest

import tiler
from tests.emitted import EXAMPLES
from tests.helpers import changed, fault_kinds
from tiler.kernels import registry

KEYS = {"soc": "Ascend910B2", "shape": [96, 1000], "dtype": "float32"}
OPTIONS = ["--soc", "910B2", "--shape", "96,1000", "--dtype", "float32"]
SOFTMAX = (EXAMPLES / "softmax.py").read_text()


@pytest.fixture
def edited(tmp_path):
    """Writes the softmax example with one change; gives the file and the line of the change."""

    def write(old, new):
        assert old in SOFTMAX
        (tmp_path / "mine.py").write_text(SOFTMAX.replace(old, new))
        return tmp_path / "mine.py", SOFTMAX[: SOFTMAX.index(old)].count("\n") + 1

    return write


@pytest.mark.parametrize("name", ["softmax", "rms_norm"])
def test_the_examples_are_short_right_and_checked(name):
    file = EXAMPLES / f"{name}.py"
    assert len(file.read_text().splitlines()) < 80
    kernel, rng = tiler.load_kernel_file(file), np.random.default_rng(0)
    for _ in range(20):
        keys = {
            "shape": [int(2 ** rng.uniform(0, top)) for top in (8, 11)],
            "dtype": rng.choice(kernel.dtypes),
        }
        assert tiler.solve(name, **KEYS | keys, check="full").check.ok
    tiling = tiler.solve(name, **KEYS, engine="cpsat", pin={"cores": 4}, check="bounds")
    assert tiler.estimate(tiling.to_dict()).time_us == tiling.cost.time_us
    assert fault_kinds(changed(tiling, rowsPerCore=23)) == ("output_unwritten",) * 2
    assert fault_kinds(changed(tiling, rowsPerTile=13)) == ("ub_overflow",) * 2
    with pytest.raises(tiler.InvalidRequest, match="do not give"):
        tiler.estimate(changed(tiling, rowsPerTile=tiling.fields["rowsPerTile"] % 2 + 1))
    with pytest.raises(tiler.Infeasible, match="ub_capacity"):
        tiler.solve(name, **KEYS | {"shape": [2, 50_000]})


def test_softmax_rows_sum_to_one():
    tiler.load_kernel_file(EXAMPLES / "softmax.py")
    x = np.random.default_rng(0).random((96, 1000))
    y = tiler.execute(tiler.solve("softmax", **KEYS), x=x)["y"].reshape(x.shape)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)


CHOOSE = "tiles = tv.split_tiles(s, cores.size, largest=most_rows)"


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        (
            "block_dim=cores.pieces",
            "block_dim=cores.pieces if cores.size > 2 else 1",
            "Python `if`",
        ),
        (CHOOSE, "tiles = tv.Split.of(cores.size, s.choose('tile', 1))", "needs bounds"),
        (CHOOSE, "tiles = tv.Split.of(cores.size, s.choose('tile', 1, None))", "bounds of tile"),
        (CHOOSE, "tiles = tv.Split.of(cores.size, s.choose('tile', 1, 10**9))", "`tries`"),
        (
            "dict(zip(FIELDS, (rows, columns, cores.size, tiles.size), strict=True))",
            "{'rows': 1}",
            "leave out ['columns'",
        ),
        (
            "    rows, columns, dtype = problem\n    s.fits",
            "    rows, columns = problem\n    s.fits",
            "ValueError",
        ),
        ('share.core.buffer("work"', 'share.core.bufer("work"', "AttributeError"),
        ("def model(s, problem, soc):", "def model(s, problem, soc, extra):", "TypeError"),
        ("import numpy as np", "import numpy as", "SyntaxError"),
    ],
)
def test_a_mistake_points_at_its_line(cli, edited, old, new, says):
    file, line = edited(old, new)
    result = cli("solve", "softmax", *OPTIONS, "--kernel-file", file)
    assert result.code != 0
    assert f"mine.py:{line}: " in result.err
    assert says in result.err


@pytest.mark.parametrize(
    ("launch", "says"),
    [
        ("block_dim=cores.pieces * 100", "outside 1 to 48"),
        ("block_dim=cores.pieces / 1", "block_dim must be an int"),
        ("block_dim=cores.pieces, notes=['a']", "not callable"),
    ],
)
@pytest.mark.parametrize("command", ["solve", "emit"])
def test_a_plan_that_cannot_launch_gives_no_answer(cli, edited, command, launch, says):
    file, _ = edited("block_dim=cores.pieces", launch)
    result = cli(command, "softmax", *OPTIONS, "--kernel-file", file)
    assert (result.code, result.out) == (1, "")
    assert "mine.py:" in result.err
    assert says in result.err


def test_generated_code_never_quietly_takes_a_branch_on_a_size(cli, edited):
    file, line = edited(
        "    row_bytes = ", "    rows = 0 + rows if columns in {64} else rows\n    row_bytes = "
    )
    result = cli("emit", "softmax", *OPTIONS, "--shape", "R,C", "--kernel-file", file)
    assert result.code == 2
    assert f"mine.py:{line}: " in result.err


@pytest.mark.parametrize("attrs", ["[1]", "{'keep': False}", "{'keep': tv.boolean_attr(True)}"])
def test_malformed_attrs_are_shown_their_form(edited, attrs):
    file, _ = edited("    problem=problem,", f"    problem=problem, attrs={attrs},")
    with pytest.raises(tiler.InvalidRequest, match=r"mine.py:\d+: .*write attrs as"):
        tiler.load_kernel_file(file)


def test_a_model_can_keep_its_tiles_to_whole_registers(edited):
    tiler.load_kernel_file(edited(CHOOSE, f"{CHOOSE}; s.register_aligned(tiles.size, 4)")[0])
    narrow = KEYS | {"shape": [5000, 8]}
    assert tiler.solve("softmax", **narrow, check="auto").choices["tile"] % 64 == 0
    with pytest.raises(tiler.Infeasible, match="align_256"):
        tiler.solve("softmax", **narrow, pin={"tile": 32})


def test_a_reduction_is_replayed_and_priced_by_what_it_writes(tmp_path):
    changes = {
        "powers / powers.sum(axis=1, keepdims=True)": "powers.sum(axis=1)",
        "x.elements,": "rows,",
        "calls=CALLS)": "calls=CALLS, reduces=True)",
        "dtype, CALLS)": "dtype, CALLS, reduces=True)",
        "tile.store(y, y_queue)": "share.core.store(y, first, y_queue, count, pad=True)",
    }
    source, floors = SOFTMAX, []
    for old, new in changes.items():
        assert old in source
        source = source.replace(old, new)
    for text in (SOFTMAX, source):
        (tmp_path / "mine.py").write_text(text)
        tiler.load_kernel_file(tmp_path / "mine.py")
        assert tiler.solve("softmax", **KEYS, check="full").check.ok
        floors.append(tiler.solve("softmax", **KEYS | {"shape": [65536, 1024]}).cost.floor_us)
    assert floors[1] == pytest.approx(floors[0] / 2, rel=0.1)  # L2 holds some writes back


@pytest.mark.parametrize("command", ["solve", "emit"])
def test_a_model_that_its_replay_refutes_gives_no_answer(cli, edited, command):
    file, _ = edited("cores.size, tiles.size), strict", "cores.size, 1000), strict")
    result = cli(command, "softmax", *OPTIONS, "--kernel-file", file)
    assert (result.code, result.out) == (1, "")
    assert "fails its check: ub_overflow" in result.err


@pytest.mark.parametrize("check", ["none", "auto"])
def test_without_a_replay_the_answer_says_that_it_was_not_executed(cli, edited, check):
    file, _ = edited("    replay=replay,\n", "")
    arguments = [*OPTIONS, "--kernel-file", file, "--check", check, "--format", "json"]
    answer = json.loads(cli("solve", "softmax", *arguments).out)
    assert "check" not in answer
    assert answer["notes"] == ["not executed: softmax has no replay"]


def test_a_built_in_name_cannot_be_taken(edited):
    with pytest.raises(tiler.InvalidRequest, match="built-in"):
        tiler.load_kernel_file(edited('name="softmax"', 'name="expandv"')[0])
    assert registry.find_kernel("expandv").attrs


def test_an_entry_point_installs_a_kernel(tmp_path):
    (tmp_path / "my_kernels.py").write_text(SOFTMAX)
    info = tmp_path / "my_kernels-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: my-kernels\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[tiler.kernels]\nsoftmax = my_kernels:KERNEL\n")
    command = [sys.executable, "-m", "tiler", "solve", "softmax", *OPTIONS]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert b"SoftmaxTilingData" in printed


def test_an_even_split_finds_the_core_count_that_cpsat_does(edited):
    even = "even = tv.split_evenly(s, rows, soc.vector_cores)"
    split = f"{even}; cores = tv.Split(rows, even.busiest, even.cores)"
    tiler.load_kernel_file(edited("cores = tv.split_cores(s, rows, soc.vector_cores)", split)[0])
    grid, exact = (
        tiler.solve("softmax", **KEYS | {"shape": [128, 8]}, engine=engine)
        for engine in ("grid", "cpsat")
    )
    assert grid.block_dim == exact.block_dim < 43

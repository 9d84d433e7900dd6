"""Near ties go to the tiling that loses least if an unmeasured constant is wrong."""

import pytest

import tiler
from benchmarks.sensitivity import simulated_us
from cost_models.constants import unmeasured
from cost_models.fitting import with_constants
from cost_models.launch import Cost
from cost_models.simulator import simulate
from tiler.answer import Estimate
from tiler.solver import solve_request

B2 = "Ascend910B2"


def regret(tiling, **constants):
    """The tiling's time on a chip with other constants, over that of the one chosen for it."""
    request = tiling.parsed._replace(soc=with_constants(tiling.parsed.soc, constants))
    ours, best = (
        simulate(request.replay(t.launch, t.schedule_mode).accepted().trace, request.soc).time_us
        for t in (tiling, solve_request(request))
    )
    return ours / best


def test_a_hedge_is_no_part_of_the_predicted_time():
    soc = tiler.solve("add_example_v2", B2, [8], "float32").parsed.soc
    cost = Cost(soc.mhz, lambda: {"launch": 1}, lambda: 0).hedged(100).hedged(50)
    assert (cost.cycles, Estimate.of(cost, soc).time_us) == (soc.mhz + 150, 1)


def test_a_cumsum_of_short_rows_does_not_rest_on_the_cost_of_a_row():
    tiling = tiler.solve("cumsum", "Ascend950PR_9589", [2980, 3072, 7], "float32", {"axis": 1})
    assert regret(tiling, burst_cycles=0, ragged_burst_cycles=0, misaligned_burst_bytes=0) < 1.05


def test_a_long_stft_does_not_rest_on_the_cost_of_a_row():
    tiling = tiler.solve("stft", B2, [100, 48000], "complex64", {"n_fft": 3072, "hop_length": 768})
    assert regret(tiling, l1_burst_cycles=0, l1_load_bytes_per_cycle=77) < 1.15


def test_a_float32_matmul_leaves_room_for_a_faster_cube():
    tiling = tiler.solve("matmul", B2, [1568, 2048, 512], "float32", {"transpose_b": True})
    assert regret(tiling, float_macs_per_cycle=2048) < 1.3  # 1.5 without the hedge


@pytest.mark.parametrize("elements", [1 << 20, 1 << 22, 1 << 23])
def test_large_warm_inputs_get_no_fewer_cores(elements):
    cold, warm = (tiler.solve("add_example_v2", B2, [elements], "float32", warm=w) for w in (0, 1))
    assert warm.block_dim >= cold.block_dim


def test_the_sensitivity_moves_the_unmeasured_costs_alone():
    assert "scalar_divide_cycles" in unmeasured(2201) and "launch_us" not in unmeasured(2201)
    tiling = tiler.solve("expandv", B2, [8, 1], "float16", {"out_shape": [8, 4096]})
    assert simulated_us(tiling, 0.5) < simulated_us(tiling) < simulated_us(tiling, 2)
    assert simulated_us(tiling, 2, only="launch_us") == simulated_us(tiling)

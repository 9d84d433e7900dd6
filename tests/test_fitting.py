import numpy as np
import pytest

from cost_models import rates
from cost_models.fitting import fit, with_constants
from cost_models.socs import SOCS

SOC = SOCS["Ascend910B2"]
SIZES = [256 << i for i in range(10)] * 2
TRUTH = {"load_latency_cycles": 500, "load_bytes_per_cycle": 35}
START = {"load_latency_cycles": 300, "load_bytes_per_cycle": 50}


def load_us(values):
    soc = with_constants(SOC, values)
    return [(rates.load_latency(soc) + rates.load(soc, 4)(size)) / soc.mhz for size in SIZES]


def test_other_constants_leave_the_shipped_chip_and_its_cached_rates_alone():
    shipped = rates.load_latency(SOC)
    assert rates.load_latency(with_constants(SOC, {"load_latency_cycles": 77})) == 77
    assert rates.load_latency(SOC) == int(SOC.constants.load_latency_cycles) == shipped


def test_an_unknown_constant_is_named():
    with pytest.raises(ValueError, match="no constant load_latency"):
        with_constants(SOC, {"load_latency": 1})


def test_a_fit_finds_the_constants_through_integer_formulas():
    assert fit(load_us, load_us(TRUTH), START) == pytest.approx(TRUTH, rel=0.01)


def test_noise_and_a_wild_time_hardly_move_a_fit():
    measured = load_us(TRUTH) * np.random.default_rng(0).normal(1, 0.02, len(SIZES))
    measured[3] *= 50
    assert fit(load_us, measured, START) == pytest.approx(TRUTH, rel=0.05)


def test_a_constant_that_no_time_depends_on_keeps_its_start():
    assert fit(load_us, load_us(TRUTH), START | {"barrier_cycles": 123})["barrier_cycles"] == 123


def test_a_narrow_spread_holds_a_constant():
    spread = {"load_latency_cycles": 1e-4, "load_bytes_per_cycle": 1}
    found = fit(load_us, load_us(TRUTH), START, spread=spread)
    assert found["load_latency_cycles"] == pytest.approx(300, rel=1e-3)
    assert found["load_bytes_per_cycle"] < 35


@pytest.mark.parametrize("measured", [[], [0], [-1], [float("nan")], [float("inf")]])
def test_a_fit_refuses_what_is_no_time(measured):
    with pytest.raises(ValueError, match="measured times"):
        fit(load_us, measured, START)

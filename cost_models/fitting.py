"""Fits timing constants to measured times."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cost_models.constants import Constants
from cost_models.socs import Soc

MAX_FACTOR = 16  # no fit moves a constant further from its start
# Formulas round to whole cycles, so a slope shows only over a step of a few percent.
_STEP = 0.03
_NOISE = 0.05


def with_constants(soc: Soc, changes: Mapping[str, float]) -> Soc:
    """A chip like `soc` with some constants replaced. It shares no cached rate with `soc`."""
    constants = vars(soc.constants)
    if unknown := sorted(changes.keys() - constants.keys()):
        raise ValueError(f"{soc.name} has no constant {', '.join(unknown)}")
    return replace(soc, constants=Constants(**{**constants, **changes}))


def fit(
    predict: Callable[[dict[str, float]], ArrayLike],
    measured_us: Sequence[float],
    start: Mapping[str, float],
    *,
    spread: float | Mapping[str, float] = 0.5,
) -> dict[str, float]:
    """The values for `start`'s names with which `predict(values)` comes closest to `measured_us`.

    This is least squares on log time, in which an error beyond 5% counts only in proportion.
    `spread` is how far a start value is thought to be off, as a standard deviation of its
    logarithm. A constant on which no time depends keeps its start value.
    """
    from scipy.optimize import least_squares

    measured, origin = np.array(measured_us, float), np.array(list(start.values()), float)
    for what, values in (("measured times", measured), ("start values", origin)):
        if not (values.size and np.all(np.isfinite(values) & (values > 0))):
            raise ValueError(f"a fit needs {what}, all of them finite and positive")
    spreads = np.array([spread[name] if isinstance(spread, Mapping) else spread for name in start])

    def values_at(shift: NDArray[np.float64]) -> dict[str, float]:
        return dict(zip(start, (origin * np.exp(shift)).tolist(), strict=True))

    def errors_at(shift: NDArray[np.float64]) -> NDArray[np.float64]:
        errors: NDArray[np.float64] = np.log(np.asarray(predict(values_at(shift))) / measured)
        return errors / _NOISE

    def residuals(shift: NDArray[np.float64]) -> NDArray[np.float64]:
        errors = errors_at(shift)
        return np.concatenate([errors * np.sqrt(2 / (np.hypot(1, errors) + 1)), shift / spreads])

    def slopes(shift: NDArray[np.float64]) -> NDArray[np.float64]:
        # Only the model is differentiated by finite steps. The robust loss curves too sharply for
        # that, so its derivative is exact.
        size = np.hypot(1, errors_at(shift))
        steps, softening = _STEP * np.eye(len(shift)), np.sqrt((size + 1) / 2) / size
        rises = np.array([errors_at(shift + step) - errors_at(shift - step) for step in steps])
        return np.vstack([(rises * softening / (2 * _STEP)).T, np.diag(1 / spreads)])

    limit = np.log(MAX_FACTOR)
    found = least_squares(
        residuals, np.zeros(len(start)), slopes, (-limit, limit), ftol=1e-5, xtol=1e-4, max_nfev=50
    )
    return values_at(np.round(found.x, 6))

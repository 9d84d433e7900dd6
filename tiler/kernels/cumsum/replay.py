"""cumsum's check: the bytes are held to the model's rules, then computed or traced."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cost_models.socs import host_view
from tiler.kernels.cumsum import flags, program
from tiler.kernels.cumsum.fields import STRUCT, fields_of
from tiler.kernels.cumsum.layout import Layout
from tiler.kernels.cumsum.model import lay_out
from tiler.kernels.cumsum.problem import KEYS, Scan
from tiler.kernels.cumsum.reading import leaves_read, read
from tiler.machine import Fault, Machine, require
from tiler.machine.launch import Launch
from tiler.modelling import Bool, Int, ceil_log2
from tiler.modelling.space import Advice
from tiler.modelling.structs import Fields
from tiler.search.point import Point

# Our tilings keep these too, but one that does not still computes the right values.
_NOTES = ("api_copy_rows", "api_empty_buffer", "register_in_ub", "no_idle_core", "tested_range")


class _Judge(Point):
    """Ends the replay at the first rule that is broken."""

    def __init__(self, choices: dict[str, int], machine: Machine) -> None:
        super().__init__(choices, strict=False)
        self._machine = machine

    def require(self, rule: str, holds: Bool, advice: Advice = "") -> None:
        if holds:
            return
        if rule not in _NOTES:
            raise Fault(rule, str(advice))
        self._machine.note(rule, str(advice))

    def fits(self, rule: str, need: Int, have: Int, unit: str = "B", advice: Advice = "") -> None:
        detail = f"needs {need} {unit}, has {have}"
        self.require(rule, need <= have, f"{detail}; {advice}" if advice else detail)


def replay(machine: Machine, problem: Scan, fields: Fields) -> None:
    layout = _judged(machine, problem, fields)
    shape, dtype = (problem.m, problem.r, problem.n), problem.dtype
    x = machine.input("x", problem.elements, dtype, lambda: _exact_input(machine, problem))
    y = machine.output(
        "y", problem.elements, dtype, lambda: _reference(problem, x.values), tracked=False
    )
    if machine.computes:
        _compute(machine, layout, x.values.reshape(shape), y.values.reshape(shape))
        y.mark_covered()  # what no core wrote is still NaN
    else:
        machine.spend(_effort(layout))
        program.record(machine, layout)


def _judged(machine: Machine, problem: Scan, fields: Fields) -> Layout:
    machine.require_key(*sorted(KEYS))
    machine.require_workspace(0)
    launch = Launch(machine.block_dim, machine.tiling_key, machine.workspace_bytes, b"")
    soc = host_view(machine.soc, None, machine.capacity["UB"])
    layout = lay_out(_Judge(read(problem, launch, fields)[1], machine), problem, soc)
    given, derived = STRUCT.flatten(fields), STRUCT.flatten(fields_of(layout))
    for leaf, is_read, got, wanted in zip(
        STRUCT.leaves, leaves_read(layout), given, derived, strict=True
    ):
        if is_read and got != wanted:
            raise Fault("wrong_field", f"{leaf.path} is {got}, but the rest makes it {wanted}")
    if layout.key.splits_r:
        detail = f"key {machine.tiling_key} has barriers, so it needs schedule_mode 1"
        require(machine.schedule_mode in (None, 1), "schedule_mode", detail)
    if fault := flags.fault_of(layout):
        machine.note(*fault)
    return layout


def _effort(layout: Layout) -> float:
    """About the microseconds that `_compute` takes. NumPy is slow at 16-bit arithmetic."""
    problem, _, shares, _, _ = layout
    calls = shares.cores * (ceil_log2(shares.r.size) + 3)
    passes = ceil_log2(problem.r) + problem.widens * (8 + 4 * ceil_log2(shares.r.pieces))
    return float(10 * calls + 0.003 * (passes + 6) * problem.elements)


def _in_scan_order(problem: Scan, a: NDArray[Any]) -> NDArray[Any]:
    return a[:, ::-1] if problem.reverse else a


def _exact_input(machine: Machine, problem: Scan) -> NDArray[Any]:
    """Any run of rows sums to an integer that bfloat16 holds, so no order of adding rounds."""
    sums = machine.rng.integers(-127, 128, (problem.m, problem.r + 1, problem.n), np.int16)
    return np.diff(sums, axis=1).astype(np.float32)


def _reference(problem: Scan, x: NDArray[Any]) -> NDArray[Any]:
    a = _in_scan_order(problem, x.reshape(problem.m, problem.r, problem.n)).astype(np.float32)
    return _in_scan_order(problem, np.cumsum(a, axis=1) - a * problem.exclusive)


def _compute(machine: Machine, layout: Layout, x: NDArray[Any], y: NDArray[Any]) -> None:
    problem, _, shares, tiles, _ = layout
    x, y = _in_scan_order(problem, x), _in_scan_order(problem, y)
    if problem.exclusive:
        x = np.concatenate([np.zeros_like(x[:, :1]), x[:, :-1]], axis=1)
    tile = tiles.first.tiles.size
    for core in machine.cores(count=shares.m.pieces * shares.r.pieces * shares.n.pieces):
        axes = shares.m, shares.r, shares.n
        places = np.unravel_index(core.index, [axis.pieces for axis in axes])
        own = tuple(slice(i * a.size, (i + 1) * a.size) for i, a in zip(places, axes, strict=True))
        share = x[own].astype(np.float32, order="C")
        for same_size in _pieces(share, tile):
            _sklansky(same_size, 1)
        _sklansky(share, tile)
        y[own] = share
    _sklansky(y, shares.r.size)


def _pieces(a: NDArray[Any], rows: int) -> list[NDArray[Any]]:
    """Views of `a` in pieces of `rows`: all the full ones on a new axis, and the rest."""
    full = a.shape[-2] // rows
    whole, rest = a[..., : full * rows, :], a[..., full * rows :, :]
    views = whole.reshape(*a.shape[:-2], full, rows, a.shape[-1]), rest
    return [view for view in views if view.size]


def _sklansky(a: NDArray[Any], reach: int) -> None:
    """Joins runs of `reach` scanned rows in place: float32 adds, each rounded to `a`'s dtype."""
    while reach < a.shape[-2]:
        for pair in _pieces(a, 2 * reach):
            if pair.shape[-2] > reach:
                later, carry = pair[..., reach:, :], pair[..., reach - 1 : reach, :]
                np.add(later, carry, out=later, dtype=np.float32, casting="unsafe")
        reach *= 2

"""The steps that load and store registers."""

from collections.abc import Callable
from functools import cache

import numpy as np

from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES
from tiler.machine.api.entry import BYTE, UINT32, Array, register
from tiler.machine.faults import Fault
from tiler.machine.registers.steps import KINDS, MOVES, Batch, Form, Kind, Meaning, Move, Route
from tiler.modelling.dtypes import DTYPES

_BYTE = np.arange(REGISTER_BYTES)
_BLOCK = _BYTE // BLOCK_BYTES
_SQUEEZED = register("squeezed", DTYPES["int64"]).address


def _repeated(size: int, times: int, alignment: int = BLOCK_BYTES) -> Route:
    """Each element of `size` bytes fills so many lanes in a row."""
    return Route(_BYTE // (size * times) * size + _BYTE % size, alignment)


def _every_other(size: int) -> Route:
    return Route(_BYTE // size * 2 * size + _BYTE % size, BLOCK_BYTES)


def _low_parts(size: int, lane: int) -> Route:
    """UB has only the first `size` bytes of each lane."""
    offsets = np.where(_BYTE % lane < size, _BYTE // lane * size + _BYTE % lane, -1)
    return Route(offsets, BLOCK_BYTES, lane)


# In the order of LoadDist and StoreDist, after their DIST_NORM.
_SIZES = (1, 2, 4)
_LOADS = (
    *[_repeated(size, REGISTER_BYTES, size) for size in _SIZES],  # BRC
    *[_repeated(size, 2) for size in (1, 2)],  # US
    *[_every_other(size) for size in (1, 2)],  # DS
    *[_low_parts(size, 2 * size) for size in _SIZES],  # UNPACK
    _low_parts(1, 4),  # UNPACK4
    _repeated(BLOCK_BYTES, 8),  # BLK
    *[_repeated(size, BLOCK_BYTES // size, 8 * size) for size in (2, 4)],  # E2B
    *[_every_other(size) for size in _SIZES],  # DINTLV
)
_STORES = (
    *[Route(_BYTE, BLOCK_BYTES, size) for size in _SIZES],  # NORM
    *[Route(np.where(size > _BYTE, _BYTE, -1), size) for size in _SIZES],  # FIRST_ELEMENT
    *[_low_parts(size, 2 * size) for size in _SIZES],  # PACK
    _low_parts(1, 4),  # PACK4
    *[_every_other(size) for size in _SIZES],  # INTLV
)


@cache
def _whole(width: int, alignment: int, lane_bytes: int = 0) -> Route:
    return Route(np.arange(width), alignment, lane_bytes)


def _plain(form: Form) -> Route:
    return _whole(form.width, BLOCK_BYTES, form.dtype.itemsize)


def _unaligned(form: Form) -> Route:
    return _whole(form.width, form.dtype.itemsize)


def _by_mode(routes: tuple[Route, ...], *, odd: bool = False) -> Callable[[Form], Route]:
    """The `odd` register of an interleaved pair fills the gaps that the even one leaves."""

    def route(form: Form) -> Route:
        chosen = routes[form.mode - 1] if form.mode else _plain(form)
        if odd:
            return chosen._replace(offsets=np.delete(np.arange(2 * REGISTER_BYTES), chosen.offsets))
        return chosen

    return route


def _route_reach(form: Form, steps: Array, used: Array) -> Array:
    offsets = MOVES[form.name].route(form).offsets
    reach: Array = np.append(0, np.maximum.accumulate(offsets) + 1)[np.minimum(used, len(offsets))]
    return reach


def _blocks_reach(form: Form, steps: Array, used: Array) -> Array:
    blocks, stride = -(-np.minimum(used, REGISTER_BYTES) // BLOCK_BYTES), steps["scalar"]
    return np.where(blocks, ((blocks - 1) * stride + 1) * BLOCK_BYTES, 0)


def _move(
    name: str,
    meaning: Meaning,
    route: Callable[[Form], Route],
    reach: Callable[[Form, Array, Array], Array] = _route_reach,
    *,
    indexed: bool = False,
) -> None:
    stores = name.startswith(("Store", "Scatter"))
    MOVES[name] = Move(stores, route, reach, indexed)
    # One instruction moves both registers of a pair.
    operations, slow = (0, 1) if indexed else (int(not name.endswith("Odd")), 0)
    KINDS[name] = Kind(meaning, None, True, operations, slow, moves=True)


def _read(b: Batch, offsets: Array, active: Array | None = None) -> Array:
    """What lies past UB is never used, or the function would not have passed its checks."""
    data = b.memory.local["UB"].take(b.steps["address"][:, None] + offsets, mode="clip")
    return np.asarray(data if active is None else data * active)


def _write(b: Batch, offsets: Array, data: Array, active: Array) -> None:
    places = (b.steps["address"][:, None] + offsets)[active]
    _require_inside(b, places, "writes")
    b.memory.local["UB"][places] = data[active]


def _require_inside(b: Batch, places: Array, verb: str) -> None:
    """For addresses that values decide. A read may stray from its buffer, but not from UB."""
    if not places.size:
        return
    form, first, stop = b.form, int(places.min()), int(places.max()) + 1
    buffer, size = form.buffer, len(b.memory.local["UB"])
    if first < 0 or stop > size:
        detail = (
            f"{form.name} {verb} byte {first if first < 0 else stop - 1} of UB, which has {size}"
        )
        raise Fault("ub_past_chip", detail, place=form.place)
    if verb == "writes" and stop > buffer.end:
        detail = (
            f"{form.name} writes {stop - buffer.end} B past the end of its buffer {buffer.name}, "
            f"which has {buffer.end - buffer.begin}"
        )
        raise Fault("ub_write_past_buffer", detail, place=form.place)


def _active_bytes(b: Batch, lane_bytes: int) -> Array:
    if not lane_bytes:
        return np.ones((len(b.steps), b.form.width), bool)
    return b.active(b.form.width // lane_bytes).repeat(lane_bytes, axis=1)


def _whole_blocks(b: Batch) -> tuple[Array, Array]:
    """UB as blocks, and those of each step's register. The commonest moves are quicker so."""
    first = b.steps["address"][:, None] // BLOCK_BYTES
    blocks = b.memory.local["UB"].view(f"V{BLOCK_BYTES}")
    return blocks, first + np.arange(b.form.width // BLOCK_BYTES)


def _load(b: Batch) -> Array:
    if b.form.name == "LoadAlign" and not b.form.mode:
        blocks, indices = _whole_blocks(b)
        return np.asarray(blocks.take(indices, mode="clip"))
    offsets = MOVES[b.form.name].route(b.form).offsets
    return _read(b, offsets, offsets >= 0 if b.form.mode else None)


def _store(b: Batch) -> None:
    offsets, _, lane_bytes = MOVES[b.form.name].route(b.form)
    if not b.form.mode and (b.steps["address"] <= b.form.buffer.end - b.form.width).all():
        blocks, indices = _whole_blocks(b)
        if indices.max() < len(blocks) and b.active(b.form.lanes).all():
            blocks[indices] = b.source(0, BYTE).view(blocks.dtype)
            return
    _write(b, offsets, b.source(0, BYTE), _active_bytes(b, lane_bytes) & (offsets >= 0))


_move("LoadAlign", _load, _by_mode(_LOADS))
_move("LoadOdd", _load, _by_mode(_LOADS, odd=True))
_move("LoadUnAlign", _load, _unaligned)
_move("StoreAlign", _store, _by_mode(_STORES))
_move("StoreOdd", _store, _by_mode(_STORES, odd=True))


def _block_offsets(b: Batch) -> Array:
    offsets: Array = _BLOCK * BLOCK_BYTES * b.steps["scalar"][:, None] + _BYTE % BLOCK_BYTES
    return offsets


def _active_blocks(b: Batch) -> Array:
    """A block is loaded whole if any of its lanes is under the mask."""
    blocks = b.active(REGISTER_BYTES).reshape(len(b.steps), -1, BLOCK_BYTES)
    active: Array = np.any(blocks, axis=2).repeat(BLOCK_BYTES, axis=1)
    return active


def _store_blocks(b: Batch) -> None:
    _write(b, _block_offsets(b), b.source(0, BYTE), _active_bytes(b, b.form.dtype.itemsize))


_move("LoadBlocks", lambda b: _read(b, _block_offsets(b), _active_blocks(b)), _plain, _blocks_reach)
_move("StoreBlocks", _store_blocks, _plain, _blocks_reach)


def _store_first(b: Batch, start: int, counts: Array) -> None:
    byte = np.arange(b.form.width)
    _write(b, start + byte, b.source(0, BYTE), byte < counts[:, None])


def _squeezed_bytes(b: Batch) -> Array:
    return b.memory.local["registers"][_SQUEEZED:][:8].view(np.int64)


def _store_squeezed(b: Batch) -> None:
    """Goes on where the last one stopped, which the special register AR holds."""
    counts, so_far = b.active(b.form.lanes).sum(1) * b.form.dtype.itemsize, _squeezed_bytes(b)
    _store_first(b, int(so_far[0]), counts)
    so_far += counts.sum() * b.form.mode


def _counted_reach(form: Form, steps: Array, used: Array) -> Array:
    reach: Array = np.minimum(steps["scalar"], form.width)
    return reach


def _first_element(form: Form, steps: Array, used: Array) -> Array:
    return np.minimum(used, 1)


_move("StoreUnAlign", lambda b: _store_first(b, 0, b.steps["scalar"]), _unaligned, _counted_reach)
_move("StoreSqueezed", _store_squeezed, _unaligned, _first_element, indexed=True)
KINDS["ClearSpr"] = Kind(lambda b: _squeezed_bytes(b).fill(0))


def _mask_in_ub(form: Form) -> Route:
    """A store keeps one bit for each element of its dtype. A load's mode is a MaskDist."""
    size = (32, 16, 64, 32)[form.mode] // form.dtype.itemsize
    return Route(_BYTE * size // REGISTER_BYTES, min(size, BLOCK_BYTES))


def _load_mask(b: Batch) -> Array:
    size = (32, 16, 64, 32)[b.form.mode]
    bits = np.unpackbits(_read(b, np.arange(size)), axis=1, bitorder="little")
    return bits[:, _BYTE * size // BLOCK_BYTES]


def _store_mask(b: Batch) -> None:
    bits = b.source(0, BYTE)[:, :: b.form.dtype.itemsize]
    data = np.packbits(bits, axis=1, bitorder="little")
    _write(b, np.arange(data.shape[1]), data, np.ones(data.shape, bool))


_move("LoadMask", _load_mask, _mask_in_ub)
_move("StoreMask", _store_mask, _mask_in_ub)


def _indexed(b: Batch) -> tuple[Array, Array]:
    """The offset of each byte of the register, and whether it is moved."""
    form = b.form
    lane, size = form.dtype.itemsize, form.mode
    index = b.source(1, DTYPES[f"uint{8 * form.source.itemsize}"], form.width // lane)
    part = np.arange(form.width) % lane
    offsets = (index.astype(np.int64) * size).repeat(lane, axis=1) + part
    return offsets, _active_bytes(b, lane) & (part < size)


def _gather(b: Batch, offsets: Array, active: Array) -> Array:
    _require_inside(b, (b.steps["address"][:, None] + offsets)[active], "reads")
    return _read(b, offsets, active)


def _gather_blocks(b: Batch) -> Array:
    starts = b.source(1, UINT32, REGISTER_BYTES // BLOCK_BYTES).astype(np.int64)
    return _gather(b, starts[:, _BLOCK] + _BYTE % BLOCK_BYTES, _active_blocks(b))


def _scatter(b: Batch) -> None:
    offsets, active = _indexed(b)
    _write(b, offsets, b.source(0, BYTE), active)


_move("Gather", lambda b: _gather(b, *_indexed(b)), _plain, _first_element, indexed=True)
_move("GatherB", _gather_blocks, _plain, _first_element, indexed=True)
_move("Scatter", _scatter, _plain, _first_element, indexed=True)

"""The measured winners of a store, as a TilingFunc looks them up."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sql

from tiler.answer import Tiling
from tiler.emit.op_host.forms import float_of_bits
from tiler.emit.op_host.problems import Group, Parts
from tiler.emit.op_host.sources import Served
from tiler.errors import InvalidRequest, ModelError
from tiler.request import Request, parse_request
from tiler.solver import checked
from tiler.solver.winners import measured_winner
from tiler.store.database import STUDIES, database
from tiler.store.location import StoreName

_MEASURED = sql.select(STUDIES.c.request).where(STUDIES.c.basis == "measured")


class Winner(NamedTuple):
    group: int
    sizes: list[int]  # as its search would take them, with the cores and UB that it was tuned on
    tiling: Tiling


def winners_of(
    served: Served, groups: Sequence[Group], store: StoreName, label: str | None
) -> tuple[list[Winner], list[str]]:
    """Each is checked again. The notes name those that are left out."""
    winners, notes = [], []
    for request in _tuned_requests(served, store, label):
        if (tiling := measured_winner(request, store, label)) is None:
            continue
        parts, soc = _parts(served, request), request.usable_soc()
        number = next((n for n, group in enumerate(groups) if group.holds(parts)), None)
        try:
            if number is None or request.dtype.name not in served.sources[0].options:
                raise ModelError("the function has no such form of request")
            limits = [request.kernel.most_blocks(soc), soc.ub_bytes]
            winners.append(Winner(number, groups[number].counted(parts) + limits, checked(tiling)))
        except ModelError as error:
            notes.append(f"The winner for {request.to_dict()} is left out: {error}")
    if not winners:
        problem = f"has no measured winner of {served.kernel.name} that this function would serve"
        raise InvalidRequest("store", ". ".join([problem, *notes[:1]]))
    return winners, [f"{len(winners)} measured winners stand in front of the model.", *notes]


def _tuned_requests(served: Served, store: StoreName, label: str | None) -> Iterator[Request]:
    """Those for this kernel, chip and pins, whose inputs were as warm."""
    own, opened = served.pattern.request, database(store)
    if label is not None:
        opened.require_label(label)
    with opened.transaction() as connection:
        stored = connection.scalars(_MEASURED.order_by(STUDIES.c.name)).all()
    seen = set()
    for keys in stored:
        if (keys["kernel"], keys["soc"]) != (own.kernel.name, own.soc.name):
            continue
        try:
            request = parse_request(keys)
        except InvalidRequest:  # of an earlier version of the kernel
            continue
        if request not in seen and request.pin == own.pin and request.soc.warm in (0, own.soc.warm):
            seen.add(request)
            yield request


def _parts(served: Served, request: Request) -> Parts:
    floats = {source.name for source in served.sources if source.kind == "float"}
    attrs = [
        (name, float_of_bits(int(np.float32(value).view(np.uint32))) if name in floats else value)
        for name, value in request.attrs
    ]
    return Parts.of(request._replace(attrs=tuple(attrs)).problem())

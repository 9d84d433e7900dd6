"""What a store gives to those who only read it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import sqlalchemy as sql

from tiler.answer import Basis, Tiling, Tuned
from tiler.errors import InvalidRequest
from tiler.kernels.registry import find_kernel, kernel_names
from tiler.request import Request, parse_request
from tiler.store.database import STUDIES, database, parse_label, request_key
from tiler.store.location import StoreName
from tiler.tuning.runs import restored

_WINNERS = sql.select(STUDIES.c.label, STUDIES.c.winner).where(
    STUDIES.c.request_key == sql.bindparam("key"),
    STUDIES.c.basis == "measured",
    STUDIES.c.winner.is_not(None),
)


def measured_winner(request: Request, store: StoreName, label: str | None) -> Tiling | None:
    """Asks the store each time, so a new winner shows at once. The caller checks it again."""
    with database(store).transaction() as connection:
        rows = connection.execute(_WINNERS, {"key": request_key(request)})
        winners = {row.label: row.winner for row in rows}
    if label is None and len(winners) > 1:
        labels = ", ".join(map(repr, sorted(winners)))
        raise InvalidRequest("label", f"several builds have a winner; name one of {labels}")
    label = next(iter(winners), None) if label is None else parse_label(label)
    if label is None or label not in winners:
        return None
    tiling = restored(request, winners[label])
    return tiling and replace(tiling, tuned=Tuned(winners[label]["time_us"], "measured", label))


def measurements(
    store: StoreName, label: str | None = None
) -> Iterator[tuple[dict[str, Any], dict[str, int], float, Basis]]:
    """The request, choices, time in microseconds and basis of each run that gave a time.

    Runs of another version of a kernel's model are left out: their choices meant something else.
    """
    from tiler.tuning.store import Store

    opened = Store(store, create=False)
    studies = opened.studies()
    if label is not None and label not in (labels := sorted({study.label for study in studies})):
        known = ", ".join(map(repr, labels[:20])) or "none"
        raise InvalidRequest("label", f"{parse_label(label)!r} is not in the store; it has {known}")
    for study in studies:
        if label in (None, study.label):
            # A user's kernel that is not loaded cannot be judged; the reader will say so.
            loaded = study.request["kernel"] in kernel_names()
            if loaded and find_kernel(study.request["kernel"]).version != study.kernel_version:
                continue
            request = parse_request(study.request) if loaded else None
            for entry in opened.entries(study.name):
                if entry.time_us and (request is None or restored(request, entry.tiling)):
                    yield study.request, entry.tiling["choices"], entry.time_us, study.basis

"""How a store names a tiling, and the winner that it holds for a request."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import sqlalchemy as sql

from tiler.answer import Tiling, Tuned
from tiler.errors import Infeasible, InvalidRequest
from tiler.machine.launch import Launch
from tiler.request import Request
from tiler.solver.building import tiling_at
from tiler.solver.foreign import foreign_tiling, is_foreign
from tiler.store.database import STUDIES, database, digest, parse_label, request_keys
from tiler.store.location import StoreName

_STUDIES = sql.select(STUDIES.c.request_key, STUDIES.c.label, STUDIES.c.winner).where(
    STUDIES.c.request_key.in_(sql.bindparam("keys", expanding=True)),
    STUDIES.c.basis == "measured",
)


def measured_winner(request: Request, store: StoreName, label: str | None) -> Tiling | None:
    """Asks the store each time, so a new winner shows at once. The caller checks it again."""
    keys, opened = request_keys(request), database(store)
    with opened.transaction() as connection:
        rows = connection.execute(_STUDIES, {"keys": keys}).all()
    # For each label only the study under the most exact key counts, even with no winner.
    rows = sorted(rows, key=lambda row: -keys.index(row.request_key))
    studies = {row.label: row.winner for row in rows}
    winners = {name: winner for name, winner in studies.items() if winner is not None}
    if label is None and len(winners) > 1:
        labels = ", ".join(map(repr, sorted(winners)))
        raise InvalidRequest("label", f"several builds have a winner; name one of {labels}")
    if label is not None and parse_label(label) not in studies:
        opened.require_label(label)
    label = next(iter(winners), None) if label is None else label
    if label is None or label not in winners:
        return None
    tiling = restored(request, winners[label])
    return tiling and replace(tiling, tuned=Tuned(winners[label]["time_us"], "measured", label))


def stored(tiling: Tiling) -> dict[str, Any]:
    record = {"choices": tiling.choices, "launch": _launch_digest(tiling)}
    if is_foreign(tiling):
        return record | {"given": [*tiling.launch[:3], tiling.schedule_mode, tiling.data.hex()]}
    return record


def restored(request: Request, record: Mapping[str, Any]) -> Tiling | None:
    """None if the model no longer turns these choices into the bytes that were measured."""
    if "given" in record:
        return _restored_foreign(request, *record["given"])
    return _restored(request, tuple(sorted(record["choices"].items())), record["launch"])


@lru_cache(maxsize=4096)
def _restored_foreign(
    request: Request, block_dim: int, key: int, workspace: int, schedule_mode: int, data: str
) -> Tiling | None:
    try:
        launch = Launch(block_dim, key, workspace, bytes.fromhex(data))
        return foreign_tiling(request, launch, schedule_mode)
    except (Infeasible, InvalidRequest):
        return None


@lru_cache(maxsize=4096)
def _restored(request: Request, choices: tuple[tuple[str, int], ...], launch: str) -> Tiling | None:
    try:
        tiling = tiling_at(request, dict(choices))
    except (Infeasible, InvalidRequest):
        return None
    return tiling if _launch_digest(tiling) == launch else None


def _launch_digest(tiling: Tiling) -> str:
    return digest(*tiling.launch[:3], tiling.schedule_mode, tiling.data.hex())

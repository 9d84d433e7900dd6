"""The times in a store, for calibration."""

from collections.abc import Iterator
from typing import Any

from tiler.answer import Basis
from tiler.kernels.registry import find_kernel, kernel_names
from tiler.request import parse_request
from tiler.solver.winners import restored
from tiler.store.database import request_keys
from tiler.store.location import StoreName
from tiler.tuning.store import Store


def measurements(
    store: StoreName, label: str | None = None
) -> Iterator[tuple[dict[str, Any], dict[str, int], float, Basis]]:
    """The request, choices, time in microseconds and basis of each run that gave a time.

    Runs of another version of a kernel, or of its file, are left out: they timed something else.
    """
    opened = Store(store, create=False)
    studies = opened.studies()
    if label is not None:
        opened.database.require_label(label)
    for study in studies:
        if label in (None, study.label):
            # A user's kernel that is not loaded cannot be judged; the reader will say so.
            loaded = study.request["kernel"] in kernel_names()
            if loaded and find_kernel(study.request["kernel"]).version != study.kernel_version:
                continue
            request = parse_request(study.request) if loaded else None
            if request is not None and study.request_key not in request_keys(request):
                continue
            for entry in opened.entries(study.name):
                is_modelled = "given" not in entry.tiling
                if (
                    entry.time_us
                    and is_modelled
                    and (request is None or restored(request, entry.tiling))
                ):
                    yield study.request, entry.tiling["choices"], entry.time_us, study.basis

"""What a model returns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from cost_models.launch import Cost
from cost_models.ops import Int


class Plan(NamedTuple):
    """`fields` and `notes` are called for the winner only, so a search does not pay for them."""

    block_dim: Int
    cost: Cost
    fields: Callable[[], Mapping[str, Any]]
    tiling_key: int = 0
    workspace_bytes: Int = 0
    schedule_mode: int = 0
    notes: Callable[[], Sequence[str]] = tuple

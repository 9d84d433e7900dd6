"""Many tilings side by side, in arrays."""

import re
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]


class Columns(NamedTuple):
    """An element for each tiling."""

    predicted_us: Array
    cores: Array
    choices: dict[str, Array]  # 0 where a tiling's branch has no such choice


def is_tile_size(choice: str) -> bool:
    """By its name, which is all that a model says of what a choice is."""
    return bool(re.search("tile|base|block", choice))

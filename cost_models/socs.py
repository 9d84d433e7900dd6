"""The chips.

Cores, clocks and L2 sizes in `data/socs.csv` are from CANN runtime@681ef76, `platform_config`.
`memory_scale` multiplies the architecture's memory bandwidth. It is assumed: 0.5 for the 32 GB
parts of architecture 2201, as measured on a 910B4, and `ddr_rate` relative to the 950PR_9589's
on 3510. The Ascend910_9361 is not in that source: its cores and L2 are from MindSpore DVM's
`system.cc`, and its clock and bandwidth are assumed to be those of the 910B4, which has the same.
"""

import csv
from dataclasses import dataclass, replace
from functools import lru_cache

from cost_models.constants import DATA, Constants, architecture_file, shipped_constants

BLOCK_BYTES = 32  # the unit of UB addresses and of DataCopy lengths
REGISTER_BYTES = 256  # one vector repeat
LINE_BYTES = 512  # copies reach full speed from global addresses that are multiples of this
MAX_COPY_ROWS = 4095  # the documented limit of one strided copy
SYSTEM_WORKSPACE_BYTES = 16 << 20
WARM_STEPS = 16  # a warm share is rounded to these, so that like requests share an answer


@dataclass(frozen=True, eq=False, repr=False)
class Soc:
    """A chip. It hashes by identity, so what is cached for it never outlives its constants."""

    name: str
    family: str
    architecture: int
    cube_cores: int
    vector_cores: int
    mhz: int
    l2_bytes: int
    memory_scale: float
    ub_bytes: int
    l1_bytes: int
    l0a_bytes: int
    l0b_bytes: int
    l0c_bytes: int
    bias_table_bytes: int
    reserved_bytes: int
    allocation_slack_bytes: int
    constants: Constants
    notes: tuple[str, ...] = ()  # about the constants, for each answer that rests on them
    warm: float = 0  # the share of a launch's input bytes that was last touched in L2
    in_model: bool = False  # whether other operators' results fill the rest of L2

    def __repr__(self) -> str:
        state = [f"{key}={value}" for key in ("warm", "in_model") if (value := getattr(self, key))]
        return f"Soc({', '.join([self.name, *state])})"


def warmed(soc: Soc, share: float, in_model: bool = False) -> Soc:
    """`soc` at a launch that finds `share` of its input bytes, from 0 to 1, in L2.

    `in_model` says that it runs among other operators, whose results fill the rest of L2.
    """
    state = round(share * WARM_STEPS) / WARM_STEPS, in_model
    return soc if state == (soc.warm, soc.in_model) else _warmed(soc, *state)


@lru_cache(maxsize=1024)
def _warmed(soc: Soc, share: float, in_model: bool) -> Soc:
    return replace(soc, warm=share, in_model=in_model)


@lru_cache(maxsize=256)
def host_view(soc: Soc, max_cores: int | None = None, max_ub_bytes: int | None = None) -> Soc:
    """The part of `soc` that a tiling may use: what a host is told, less the caller's limits."""
    ub_bytes = soc.ub_bytes - soc.reserved_bytes
    return replace(
        soc,
        vector_cores=min(soc.vector_cores, max_cores or soc.vector_cores),
        cube_cores=min(soc.cube_cores, max_cores or soc.cube_cores),
        ub_bytes=min(ub_bytes, max_ub_bytes or ub_bytes),
        l1_bytes=soc.l1_bytes - soc.reserved_bytes,
        reserved_bytes=0,
    )


def _soc(row: dict[str, str]) -> Soc:
    architecture = int(row["architecture"])
    return Soc(
        name=row["name"],
        family=row["family"],
        architecture=architecture,
        cube_cores=int(row["cube_cores"]),
        vector_cores=int(row["vector_cores"]),
        mhz=int(row["mhz"]),
        l2_bytes=int(row["l2_bytes"]),
        memory_scale=float(row["memory_scale"]),
        constants=shipped_constants(architecture),
        **architecture_file(architecture)["sizes"],
    )


_ROWS = csv.DictReader((DATA / "socs.csv").read_text(encoding="utf-8").splitlines())
SOCS: dict[str, Soc] = {row["name"]: _soc(row) for row in _ROWS}
FAMILIES: tuple[str, ...] = tuple(dict.fromkeys(soc.family for soc in SOCS.values()))

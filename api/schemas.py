"""The documents that the service takes and gives, for OpenAPI.

These only describe. A request is validated by the library, so that its messages are the same
everywhere, and tests hold the replies to these models.
"""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, RootModel

from tiler.answer import Status
from tiler.modelling.values import MAX_ELEMENTS, MAX_RANK

Dimension: TypeAlias = Annotated[int, Field(ge=1, le=MAX_ELEMENTS)]


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")


class TilingRequest(_Closed):
    kernel: str = Field(description="See `/v1/kernels`.")
    soc: str = Field(description="The chip; see `/v1/socs`.")
    shape: list[Dimension] = Field(
        max_length=MAX_RANK, description="Of the first input; for matmul, `[M, N, K]`."
    )
    dtype: str = Field(description="Of the first input, in any usual spelling.")
    attrs: dict[str, Any] | None = Field(None, description="The kernel's attrs.")
    max_cores: int | None = Field(None, ge=1)
    max_ub_bytes: int | None = Field(None, ge=1)
    pin: dict[str, int | list[int]] | None = Field(None, description="Fixes choices by name.")
    warm: bool | Annotated[float, Field(ge=0, le=1)] | None = Field(
        None, description="The share of the input bytes that is already in L2; true is all."
    )
    in_model: bool | None = Field(
        None, description="Whether it runs among other operators, whose results fill L2."
    )


class WrappedBatch(_Closed):
    requests: list[TilingRequest]


class Batch(RootModel[list[TilingRequest] | WrappedBatch]):
    pass


class Cost(_Closed):
    """Predicted times."""

    time_us: float
    bound_by: str
    pipes_us: dict[str, float] = Field(description="How long each pipe is busy; they overlap.")
    floor_us: float = Field(description="The roofline.")


class Search(_Closed):
    engine: str
    status: Status


class Finding(_Closed):
    kind: str
    detail: str
    core: int | None
    tile: int | None


class Verdict(_Closed):
    ok: bool
    level: Literal["full", "bounds"] = Field(description="The check that ran.")
    faults: list[Finding]
    notes: list[Finding]


class Tuned(_Closed):
    """The time that made this tiling the winner of a tuning run."""

    time_us: float
    basis: Literal["measured", "simulated"]
    label: str


class Own(_Closed):
    """The tiling that the operator's own host gives, in the simulator."""

    time_us: float
    gain: float = Field(description="Its time over this answer's.")


class Submission(BaseModel):
    """Anyone's answer. Other keys are ignored."""

    request: TilingRequest
    block_dim: int
    tiling_key: int
    workspace_bytes: int
    data: str = Field(pattern="^([0-9a-fA-F]{2})*$", description="The struct's bytes in hex.")
    schedule_mode: int | None = None


class Answer(Submission, _Closed):
    """A tiling: the launch values and the struct, with how it was found and checked."""

    schedule_mode: int
    fields: dict[str, Any] = Field(description="The struct's fields, nested as in C.")
    choices: dict[str, int] = Field(description="What `pin` can fix.")
    cost: Cost
    search: Search
    notes: list[str] = Field(description="What the caller must know and no tiling can avoid.")
    check: Verdict | None = Field(None, description="Present where a check ran.")
    tuned: Tuned | None = Field(None, description="Present for a winner from the store.")
    own: Own | None = Field(None, description="Present for an operator that is run from source.")


class Problem(_Closed):
    """An RFC 9457 problem document."""

    type: str
    title: str
    status: int
    detail: str
    key: str | None = Field(None, description="Of an invalid request: the part at fault.")
    rules: list[str] | None = Field(None, description="Of one with no tiling: those in conflict.")
    keys: list[str] | None = Field(None, description="Of such an explanation: the parts to change.")
    limit: str | None = Field(None, description="Of one past a limit: the setting's name.")


class Refusal(_Closed):
    request: Any = Field(description="The item as it was sent.")
    error: Problem


class Attr(_Closed):
    kind: str
    about: str
    required: bool
    default: Any
    options: list[str]


class Kernel(_Closed):
    name: str
    summary: str
    families: list[str]
    dtypes: list[str]
    attrs: dict[str, Attr]
    choices: dict[str, str]
    examples: list[TilingRequest]


class Soc(_Closed):
    """`ub_bytes` and `l1_bytes` are what a tiling may use."""

    name: str
    family: str
    architecture: int
    cube_cores: int
    vector_cores: int
    mhz: int
    ub_bytes: int
    l1_bytes: int
    l2_bytes: int


class Health(_Closed):
    status: Literal["ok"]

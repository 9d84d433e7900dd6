"""The page at `/`, and the route that feeds its pictures."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, ConfigDict, Field

from tiler.explain import Pictures

from .. import schemas, tilings
from ..explaining import explain_one
from ..openapi import operation

router = APIRouter(tags=["page"])

# Stated here because a system's own table may call a script plain text, which browsers refuse.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_FILES = {
    path.name: path for path in Path(__file__).parent.iterdir() if path.suffix in _MEDIA_TYPES
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # or an upgrade could meet the scripts of the release before
}


class ExplanationRequest(BaseModel):
    """A request, in which any value may also be text as on the command line, such as `8x4096`."""

    model_config = ConfigDict(extra="forbid")

    kernel: str
    soc: str
    shape: list[schemas.Dimension] | str
    dtype: str
    attrs: dict[str, Any] | None = None
    max_cores: int | str | None = None
    max_ub_bytes: int | str | None = None
    warm: bool | float | str | None = None
    in_model: bool | str | None = None
    pin: dict[str, int | list[int] | str] | None = None
    against: str | None = Field(None, description="The choice of `by_choice`; by default the tile.")


class Explanation(BaseModel):
    answer: schemas.Answer
    unpinned_us: float | None = Field(description="With pins: the predicted time without them.")
    pictures: Pictures


def _operation() -> dict[str, Any]:
    described = operation(ExplanationRequest, tilings.SOLVE_QUERY)
    example = {"kernel": "add_example_v2", "soc": "910B2", "shape": [100003], "dtype": "float32"}
    content = {"schema": ExplanationRequest.model_json_schema(), "example": example}
    described["requestBody"]["content"] = {"application/json": content}
    return described


@router.post("/v1/explanations", response_model=Explanation, openapi_extra=_operation())
async def explain(request: Request) -> Response:
    """The best tiling, with the data behind the page's pictures."""
    return tilings.response_of(
        await tilings.run_job(request, explain_one, tilings.solving_of(request))
    )


@router.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
async def page() -> Response:
    return await page_file("index.html")


@router.get("/page/{name}", include_in_schema=False)
async def page_file(name: str) -> Response:
    if (path := _FILES.get(name)) is None:
        raise HTTPException(404, "the page has no such file")
    return FileResponse(path, headers=_HEADERS, media_type=_MEDIA_TYPES[path.suffix])

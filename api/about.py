"""The routes that describe the service."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from tiler.kernels.catalog import describe_kernels, describe_socs

from . import schemas

router = APIRouter(tags=["about"])


@router.get("/v1/kernels", response_model=list[schemas.Kernel])
async def kernels() -> Response:
    """The kernels, with their attrs, the choices that can be pinned, and examples."""
    return JSONResponse(describe_kernels())


@router.get("/v1/socs", response_model=list[schemas.Soc])
async def socs() -> Response:
    """The chips."""
    return JSONResponse(describe_socs())


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", response_model=schemas.Health)
async def health() -> Any:
    """Answers while the service runs, however busy it is."""
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Prometheus metrics, summed over all workers."""
    return Response(request.app.state.metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

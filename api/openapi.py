"""Completes the OpenAPI document for routes that read their own query and body."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from tiler.kernels.catalog import describe_kernels
from tiler.request import parse_request
from tiler.solver import solve_request

from . import schemas
from .problems import MEDIA_TYPE

_REFERENCE = "#/components/schemas/{model}"
_ERRORS_OF_A_BODY = {
    "408": "The body stopped arriving.",
    "413": "The body is too large.",
    "422": "The request is invalid, has no tiling, or is past a limit.",
}
_BUSY = {
    "description": "The service is overloaded or stopping.",
    "headers": {"Retry-After": {"description": "Seconds.", "schema": {"type": "integer"}}},
}


class Parameter(NamedTuple):
    """Of a query. With no `options` it takes any text."""

    about: str
    options: tuple[str, ...] = ()


def operation(body: type[BaseModel], query: Mapping[str, Parameter]) -> dict[str, Any]:
    """A route's `openapi_extra`."""
    parameters = []
    for name, (about, options) in query.items():
        schema = {"type": "string", **({"enum": options, "default": "auto"} if options else {})}
        parameters.append({"name": name, "in": "query", "description": about, "schema": schema})
    content = {"application/json": {"schema": _reference(body)}}
    return {"parameters": parameters, "requestBody": {"required": True, "content": content}}


def complete_openapi(app: FastAPI) -> None:
    generate = app.openapi

    @cache
    def openapi() -> dict[str, Any]:
        document = generate()
        _add_schemas(document["components"]["schemas"])
        for operations in document["paths"].values():
            for described in operations.values():
                _add_errors(described)
        for path, examples in _examples().items():
            content = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]
            content["examples"] = {name: {"value": value} for name, value in examples.items()}
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": _REFERENCE.format(model=model.__name__)}


def _add_schemas(known: dict[str, Any]) -> None:
    models = (schemas.Batch, schemas.Submission, schemas.Problem)
    _, found = models_json_schema([(m, "validation") for m in models], ref_template=_REFERENCE)
    known.update(found["$defs"])
    # FastAPI's own form of a 422, which the service never sends.
    known.pop("HTTPValidationError", None)
    known.pop("ValidationError", None)


def _add_errors(described: dict[str, Any]) -> None:
    responses = described["responses"]
    if "requestBody" in described:
        responses |= {status: {"description": text} for status, text in _ERRORS_OF_A_BODY.items()}
    responses |= {"503": dict(_BUSY), "default": {"description": "Any other error."}}
    for status, response in responses.items():
        if not status.startswith(("2", "3")):
            response["content"] = {MEDIA_TYPE: {"schema": _reference(schemas.Problem)}}


def _examples() -> dict[str, dict[str, Any]]:
    """Each kernel's own, and one real answer to check."""
    kernels = describe_kernels()
    requests = {kernel["name"]: kernel["examples"][0] for kernel in kernels if kernel["examples"]}
    answer = solve_request(parse_request(requests["add_example_v2"])).to_dict()
    return {
        "/v1/tilings": requests,
        "/v1/tilings/batch": {"each kernel": list(requests.values())},
        "/v1/checks": {"an answer": {key: answer[key] for key in schemas.Submission.model_fields}},
    }

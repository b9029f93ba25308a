"""The OpenAPI document: what Litestar derives from the handlers, and what it cannot know."""

from collections.abc import Sequence
from typing import Any, get_type_hints

import msgspec
import numpy as np
from litestar import Litestar
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme

from ifac.core.arrays import Array
from ifac.core.rates import LEAST_ROWS
from ifac.data.encoding.column import Column
from ifac.model.model import Model
from ifac_service.api.errors import InferenceError, is_inference_path
from ifac_service.api.inference import InferenceResponse
from ifac_service.api.routing import Route
from ifac_service.api.state import DEPENDENCIES
from ifac_service.api.tensors import InferenceRequest
from ifac_service.domain.records import Outcome

Json = dict[str, Any]
_REFERENCE = "#/components/schemas/{name}"
#: The types that routes decode or encode themselves.
_UNBOUND = (Outcome, InferenceRequest, InferenceResponse, InferenceError)
#: What BentoML's clients read to learn of `predict`.
BENTOML_SCHEMA: Json = {
    "name": "ifac",
    "type": "service",
    "routes": [
        {
            "name": "predict",
            "route": "/predict",
            "batchable": False,
            "is_task": False,
            "input": {
                "type": "object",
                "properties": {
                    "features": {"type": "object"},
                    "id": {"type": "string", "default": None},
                    "subject": {"type": "string", "default": None},
                    "metadata": {"type": "object", "default": None},
                },
                "required": ["features"],
            },
            "output": {"type": "object"},
        }
    ],
}


def features_schema(model: Model) -> Json:
    """The JSON Schema of a request's `features`."""
    schema = model.schema
    counts = np.split(np.array(model.baseline.items), schema.offsets[1:-1])
    columns = zip(schema.columns, counts, strict=True)
    return {
        "type": "object",
        "properties": {column.name: _column(column, rows) for column, rows in columns},
        "required": [name for name in schema.names if name not in model.optional_columns],
    }


def document(handlers: Sequence[HTTPRouteHandler], model: Model) -> Json:
    """Describes the handlers, with the model's own features."""
    security = Components(security_schemes={"key": SecurityScheme("http", scheme="bearer")})
    config = OpenAPIConfig("IFAC", model.version, components=security)
    # The served app has no such config, or it would also serve pages that load outside scripts.
    app = Litestar(handlers, dependencies=DEPENDENCIES, openapi_config=config, logging_config=None)
    described: Json = app.openapi_schema.to_schema()
    described["components"]["schemas"] = _schemas(handlers, model)
    for handler in handlers:
        route: Route = handler.opt["route"]
        operation = described["paths"][route.path][route.method.lower()]
        _add_route(operation, route, str(handler.status_code))
        if query := get_type_hints(handler.fn).get("params"):
            operation.setdefault("parameters", []).extend(_query_parameters(query))
    return described


def _schemas(handlers: Sequence[HTTPRouteHandler], model: Model) -> Json:
    """From msgspec, since Litestar's own drop limits, and their `oneOf` refuses the label 1."""
    hints = (get_type_hints(handler.fn) for handler in handlers)
    types = (each.get(name) for each in hints for name in ("data", "return"))
    structs = [
        kind for kind in types if isinstance(kind, type) and issubclass(kind, msgspec.Struct)
    ]
    _, schemas = msgspec.json.schema_components([*structs, *_UNBOUND], ref_template=_REFERENCE)
    schemas["Features"] = features_schema(model)
    schemas["PredictRequest"]["properties"]["features"] = _reference("Features")
    schemas["Batch"]["properties"]["rows"]["items"] = _reference("PredictRequest")
    schemas["Outcomes"]["properties"]["outcomes"]["items"] = _reference("Outcome")
    error = {"error": _reference("ProblemDocument")}
    failure = {"type": "object", "properties": error, "required": ["error"]}
    schemas["Answers"]["properties"]["decisions"]["items"] = {
        "anyOf": [_reference("Answer"), failure]
    }
    return schemas


def _reference(name: str) -> Json:
    return {"$ref": _REFERENCE.format(name=name)}


def _json(name: str) -> Json:
    return {"application/json": {"schema": _reference(name)}}


def _column(column: Column, rows: Array) -> Json:
    if column.kind == "probability":
        return {"type": "number", "minimum": 0, "maximum": 1, "examples": [0, 1]}
    if not column.categorical:
        return {"type": ["number", "null"], "examples": [column.low, column.high]}
    # Any key may read this, and a level that few training rows have could point to those people.
    shown = [
        level
        for level, count in zip(column.levels, rows, strict=False)
        if count >= LEAST_ROWS or column.kind == "ordinal"
    ]
    other = {"description": "Null is missing. A level that the model has never seen is valid too."}
    levels = {"anyOf": [{"type": "string", "enum": shown}, other]} if shown else {}
    return {"type": ["string", "number", "boolean", "null"], "examples": shown} | levels


def _add_route(operation: Json, route: Route, status: str) -> None:
    """Adds the roles, the errors, and the media types other than JSON."""
    if route.roles is not None:
        operation["description"] = f"Roles: {', '.join([*route.roles, 'admin'])}."
        operation["security"] = [{"key": []}]
    if route.takes:
        file = {"schema": {"type": "string", "format": "binary"}}
        operation["requestBody"] = {"required": True, "content": dict.fromkeys(route.takes, file)}
    success = operation["responses"][status]
    if route.gives:
        success = {"description": "A file", "content": {media: {} for media in route.gives}}
    problem = {
        "description": "An RFC 9457 problem document",
        "content": {"application/problem+json": {"schema": _reference("ProblemDocument")}},
    }
    if is_inference_path(route.path):
        problem = {"description": "The protocol's error", "content": _json("InferenceError")}
    if route.path.endswith("/infer"):
        operation["requestBody"] = {"required": True, "content": _json("InferenceRequest")}
        binary: Json = {"application/octet-stream": {}}
        success = {"description": "The outputs", "content": _json("InferenceResponse") | binary}
    operation["responses"] = {status: success, "4XX": problem, "503": problem}
    if route.takes:
        operation["responses"]["507"] = problem


def _query_parameters(query: type) -> list[Json]:
    """The fields of a handler's `params`, which Litestar sees only as a dependency."""
    (fields,) = msgspec.json.schema(query)["$defs"].values()
    return [
        {
            "name": name,
            "in": "query",
            "required": name in fields["required"],
            # A query has no null: a field is left out instead.
            "schema": schema["anyOf"][0] if "anyOf" in schema else schema,
        }
        for name, schema in fields["properties"].items()
    ]

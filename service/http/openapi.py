"""The OpenAPI document, from the table of routes and the model that is served."""

import inspect
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import msgspec

from ifac.encoding.column import Column
from ifac.encoding.schema import Schema
from ifac.explanation import Answer
from ifac.model import Model
from service.desk import Request
from service.errors import ProblemDocument
from service.http.routing import Route
from service.names import Text

Json = dict[str, Any]
_REF = "#/components/schemas/{name}"


def features_schema(schema: Schema) -> Json:
    return {
        "type": "object",
        "properties": {column.name: _column(column) for column in schema.columns},
        "required": schema.names,
    }


def document(routes: Sequence[Route], model: Model) -> Json:
    api = [route for route in routes if not route.error_page]
    kinds = [Request, ProblemDocument]
    for route in api:
        names = ["body", "query"] if route.gives else ["body", "query", "return"]
        kinds += [route.types[name] for name in names if name in route.types]
    schemas, components = msgspec.json.schema_components(kinds, ref_template=_REF)
    of = dict(zip(kinds, schemas, strict=True))
    components["Features"] = features_schema(model.schema)
    components["Request"]["properties"]["features"] = {"$ref": _REF.format(name="Features")}
    components["Batch"]["properties"]["rows"]["items"] = of[Request]
    failure = {
        "type": "object",
        "properties": {"error": of[ProblemDocument]},
        "required": ["error"],
    }
    components["Answers"]["properties"]["decisions"]["items"] = {"anyOf": [of[Answer], failure]}
    paths: dict[str, Json] = {}
    for route in api:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, of, components)
    return {
        "openapi": "3.1.0",
        "info": {"title": "IFAC", "version": model.version},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _column(column: Column) -> Json:
    if column.kind == "probability":
        return {"type": "number", "minimum": 0, "maximum": 1, "examples": [0, 1]}
    if not column.categorical:
        return {"type": ["number", "null"], "examples": [column.low, column.high]}
    # No enum: a new value is a valid request, and an abstention.
    return {"type": ["string", "number", "boolean", "null"], "examples": list(column.levels)}


def _operation(route: Route, of: dict[Any, Json], components: Json) -> Json:
    parameters = []
    if "{id}" in route.path:
        parameters = [
            {"name": "id", "in": "path", "required": True, "schema": msgspec.json.schema(Text)}
        ]
    if "query" in route.types:
        query = components[route.types["query"].__name__]
        for name, schema in query["properties"].items():
            # A query has no null: a field is left out instead.
            stated = {"name": name, "in": "query", "schema": schema.get("anyOf", [schema])[0]}
            parameters.append(stated | {"required": name in query["required"]})
    content: Json = {media: {} for media in route.gives}
    success = {
        "description": HTTPStatus(route.status).phrase,
        "content": content or {"application/json": {"schema": of[route.types["return"]]}},
    }
    problem = {
        "description": "An RFC 9457 problem document",
        "content": {"application/problem+json": {"schema": of[ProblemDocument]}},
    }
    operation: Json = {
        "operationId": route.handler.__name__,
        "summary": inspect.getdoc(route.handler),
        "parameters": parameters,
        "responses": {str(route.status): success, "4XX": problem, "503": problem},
    }
    if route.roles is not None:
        operation["description"] = f"Roles: {', '.join([*route.roles, 'admin'])}."
        operation["security"] = [{"key": []}]
    file = {"schema": {"type": "string", "format": "binary"}}
    takes = dict.fromkeys(route.takes, file)
    if "body" in route.types:
        takes = {"application/json": {"schema": of[route.types["body"]]}}
    return operation | ({"requestBody": {"required": True, "content": takes}} if takes else {})

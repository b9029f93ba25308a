"""The Open Inference Protocol over REST: a thin transport over the decision service."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version as package_version
from typing import Any

import msgspec
from litestar import Response
from msgspec import Struct

from ifac.core.errors import listed
from ifac.core.values import text
from ifac.model.explanation import Answer
from ifac.model.model import Model
from ifac_service.api import tensors
from ifac_service.api.requests import StrictRequest, idempotency_key_in, invalid_input, read_body
from ifac_service.api.routing import ANY_KEY, LARGE_BODY, PUBLIC, SMALL_BODY, Routes
from ifac_service.api.state import Injected, app_state
from ifac_service.api.tensors import InferenceRequest, Tensor
from ifac_service.decisions.bulkheads import BATCHES, PREDICTIONS, PROBES
from ifac_service.decisions.service import DecisionService
from ifac_service.decisions.validation import ValidatedRequest, validate_columns
from ifac_service.domain.errors import (
    InvalidInput,
    NotFound,
    UnsupportedMediaType,
)
from ifac_service.domain.identity import Caller
from ifac_service.domain.records import PredictRequest
from ifac_service.monitoring.readiness import Readiness

routes = Routes()
MODEL, VERSION = "/v2/models/{name}", "/v2/models/{name}/versions/{version}"
#: Up to so many rows share commits with `/predict`. More are a batch of their own.
FEW_ROWS = 16
#: An input with this before its name is a key of the request's `metadata`.
METADATA = "metadata."
_encode = msgspec.json.Encoder().encode
#: Each output's datatype, and its value for one answer.
OUTPUTS: dict[str, tuple[str, Callable[[Answer], Any]]] = {
    "id": ("BYTES", lambda answer: answer.id),
    "action": ("BYTES", lambda answer: answer.action),
    "decision": ("BYTES", lambda answer: text(answer.decision)),
    "reason": ("BYTES", lambda answer: answer.reason),
    "probability": ("FP64", lambda answer: answer.base and answer.base.probability),
    "explanation": ("BYTES", lambda answer: _encode(answer.explanation).decode()),
    "recommendation": ("BYTES", lambda answer: text(answer.recommendation)),
}


class ServerMetadata(Struct):
    """The server, and the protocol's extensions that it has."""

    name: str
    version: str
    extensions: list[str]


class TensorMetadata(Struct):
    """An input or an output. -1 stands for the number of rows."""

    name: str
    datatype: str
    shape: list[int]


class ModelMetadata(Struct):
    """The model that a replica serves."""

    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ServerHealth(Struct, omit_defaults=True):
    """A probe's answer."""

    live: bool
    ready: bool | None = None


class ModelHealth(Struct):
    """Whether the model can decide."""

    name: str
    ready: bool


class InferenceResponse(Struct):
    """A tensor for each output, with an entry for each row."""

    model_name: str
    model_version: str
    id: str
    outputs: list[Tensor]


@routes.add("GET", "/v2", ANY_KEY)
async def server_metadata() -> ServerMetadata:
    """Describe the server."""
    return ServerMetadata("ifac", package_version("ifac"), ["binary_tensor_data"])


@routes.add("GET", "/v2/health/live", PUBLIC, bulkhead=PROBES, quiet=True)
async def server_live() -> ServerHealth:
    """Succeed while the worker answers."""
    return ServerHealth(live=True)


@routes.add("GET", "/v2/health/ready", PUBLIC, bulkhead=PROBES, quiet=True)
def server_ready(readiness: Injected[Readiness]) -> ServerHealth:
    """Succeed while decisions can be logged."""
    readiness.check()
    return ServerHealth(live=True, ready=True)


@routes.add("GET", MODEL, ANY_KEY)
@routes.add("GET", VERSION, ANY_KEY)
async def model_metadata(request: StrictRequest, model: Injected[Model]) -> ModelMetadata:
    """Describe the model's inputs and outputs."""
    _require_served(request, model)
    inputs = [
        TensorMetadata(column.name, "BYTES" if column.categorical else "FP64", [-1])
        for column in model.schema.columns
    ]
    outputs = [TensorMetadata(name, datatype, [-1]) for name, (datatype, _) in OUTPUTS.items()]
    return ModelMetadata(model.spec.name, [model.version], "ifac", inputs, outputs)


@routes.add("GET", f"{MODEL}/ready", PUBLIC, bulkhead=PROBES, quiet=True)
@routes.add("GET", f"{VERSION}/ready", PUBLIC, bulkhead=PROBES, quiet=True)
def model_ready(
    request: StrictRequest, model: Injected[Model], readiness: Injected[Readiness]
) -> ModelHealth:
    """Succeed while this model's decisions can be logged."""
    _require_served(request, model)
    readiness.check()
    return ModelHealth(model.spec.name, ready=True)


_INFER: dict[str, Any] = {"bulkhead": PREDICTIONS, "body_limit": LARGE_BODY, "quiet": True}


@routes.add("POST", f"{MODEL}/infer", ("score",), **_INFER)
@routes.add("POST", f"{VERSION}/infer", ("score",), **_INFER)
async def infer(request: StrictRequest) -> Response[bytes]:
    """Decide up to 10,000 rows. If one is bad, none is decided."""
    # Litestar starts a task for each dependency, which would take a third of a small request.
    state, caller, headers = app_state(request.scope), request.user, dict(request.scope["headers"])
    _require_served(request, state.model)
    if headers.get(b"content-encoding", b"identity") != b"identity":
        raise UnsupportedMediaType("The body must not be compressed.")
    json_length = request.headers.get(tensors.JSON_LENGTH)
    call = _Call(state.decision_service, caller, idempotency_key_in(headers), json_length)
    if request.content_length is not None and request.content_length <= SMALL_BODY:
        asked, columns = call.read(await read_body(headers, request.receive, SMALL_BODY))
        if len(next(iter(columns.values()))) <= FEW_ROWS:
            answers = map(state.batcher.submit, call.validate(columns))
            return call.respond(asked, await asyncio.gather(*answers, return_exceptions=True))
        with BATCHES.place(caller):
            return await BATCHES.run(lambda: call.decide(asked, columns))
    # The place comes before the body, which bounds the memory of large requests.
    with BATCHES.place(caller):
        body = await read_body(headers, request.receive, LARGE_BODY)
        return await BATCHES.run(lambda: call.decide(*call.read(body)))


@dataclass(frozen=True)
class _Call:
    """The steps of one inference request."""

    service: DecisionService
    caller: Caller
    idempotency_key: str | None
    json_length: str | None

    def read(self, body: bytes) -> tuple[InferenceRequest, dict[str, list[Any]]]:
        width = len(self.service.model.schema.names)
        asked, columns = tensors.read_request(body, self.json_length, width)
        if unknown := [each.name for each in asked.outputs or () if each.name not in OUTPUTS]:
            raise InvalidInput(f"There is no output {listed(unknown)}, only {listed(OUTPUTS)}.")
        return asked, columns

    def validate(self, columns: Mapping[str, list[Any]]) -> list[ValidatedRequest]:
        model = self.service.model
        requests = _as_requests(columns, model)
        return validate_columns(model, columns, requests, self.caller.name, self.idempotency_key)

    def decide(self, asked: InferenceRequest, columns: Mapping[str, list[Any]]) -> Response[bytes]:
        requests = self.validate(columns)
        return self.respond(asked, self.service.decide(requests) if requests else [])

    def respond(
        self, asked: InferenceRequest, results: Sequence[Answer | BaseException]
    ) -> Response[bytes]:
        if failures := [each for each in results if isinstance(each, BaseException)]:
            raise failures[0]
        answers = [each for each in results if isinstance(each, Answer)]
        outputs, data = [], []
        for name, binary in _wanted(asked).items():
            datatype, value_of = OUTPUTS[name]
            tensor, raw = tensors.output(
                name, datatype, list(map(value_of, answers)), binary=binary
            )
            outputs.append(tensor)
            data += [raw] if binary else []
        model = self.service.model
        version = answers[0].model if answers else model.version
        document = _encode(InferenceResponse(model.spec.name, version, asked.id or "", outputs))
        if not data:
            return Response(document, media_type="application/json")
        headers = {tensors.JSON_LENGTH: str(len(document))}
        return Response(
            b"".join([document, *data]), headers=headers, media_type="application/octet-stream"
        )


def _as_requests(columns: Mapping[str, list[Any]], model: Model) -> list[PredictRequest]:
    """All but their features: `id`, `subject` and metadata, unless the model has such a column."""
    count = len(next(iter(columns.values())))
    others = [name for name in columns if name not in model.schema.names]
    keys = [name for name in others if name in ("id", "subject")]
    tags = {name: name.removeprefix(METADATA) for name in others if name.startswith(METADATA)}
    if not keys and not tags:
        return [PredictRequest({})] * count
    fields = [
        {"features": {}, "metadata": {key: columns[name][at] for name, key in tags.items()}}
        | {name: columns[name][at] for name in keys if columns[name][at] != ""}
        for at in range(count)
    ]
    try:
        return msgspec.convert(fields, list[PredictRequest])
    except msgspec.ValidationError as error:
        raise invalid_input(str(error)) from None


def _wanted(asked: InferenceRequest) -> dict[str, bool]:
    """The outputs to return, each with whether it is to be binary."""
    binary = bool(asked.parameters and asked.parameters.binary_data_output)
    stated = {
        each.name: each.parameters and each.parameters.binary_data for each in asked.outputs or ()
    }
    return {
        name: binary if (own := stated.get(name)) is None else bool(own)
        for name in stated or OUTPUTS
    }


def _require_served(request: StrictRequest, model: Model) -> None:
    """Some of these routes need no key, so the error does not say what is served."""
    named = request.path_params
    if named["name"] != model.spec.name or named.get("version", model.version) != model.version:
        raise NotFound("No such model or version is served here. GET /model gives their names.")

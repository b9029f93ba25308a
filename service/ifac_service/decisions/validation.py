"""Turns a request into what the model takes and the log stores, or refuses it."""

import re
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import pandas as pd

from ifac.core.errors import BadValue
from ifac.core.values import Label
from ifac.data.encoding.column import Column
from ifac.data.encoding.series import encode_series
from ifac.model.model import Model
from ifac_service.domain.errors import InvalidInput
from ifac_service.domain.field_types import MAX_METADATA_BYTES, Metadata
from ifac_service.domain.records import PredictRequest

_JOB_ROW_ID = re.compile(r"[0-9a-f-]{36}\.[0-9]{9}")
_encode = msgspec.json.Encoder().encode


class ValidatedRequest(msgspec.Struct, gc=False):
    """A request that the model can take."""

    id: str | None
    subject: str | None
    caller: str
    #: As JSON.
    metadata: str | None
    #: The values in the order of the model's columns: as they were sent, and encoded.
    cells: Sequence[Any]
    encoded: Sequence[float]


def validate(
    model: Model, request: PredictRequest, caller: str, idempotency_key: str | None = None
) -> ValidatedRequest:
    """Encodes the features, or raises `InvalidInput` with the field at fault.

    A request without an id gets one that follows from its caller's `idempotency_key`.
    """
    schema = model.schema
    try:
        cells = schema.cells_of(request.features, model.optional_columns)
        encoded = schema.encode_cells(cells)
    except BadValue as error:
        raise _invalid(error) from None
    return _identified(request, caller, idempotency_key, cells, encoded)


def validate_columns(
    model: Model,
    columns: Mapping[str, Sequence[Label | None]],
    requests: Sequence[PredictRequest],
    caller: str,
    idempotency_key: str | None,
) -> list[ValidatedRequest]:
    """Like `validate`, for requests whose features come column by column. All must be valid."""
    schema = model.schema
    try:
        given = schema.cells_of(columns, model.optional_columns)
    except BadValue as error:
        raise _invalid(error) from None
    cells = [[None] * len(requests) if each is None else each for each in given]
    rows = list(zip(*cells, strict=True))
    try:
        encoded = zip(*(schema.encode_column(*each) for each in enumerate(cells)), strict=True)
    except BadValue as error:
        at = schema.names.index(error.column)
        raise _invalid(error, f"Row {_first_bad(schema.columns[at], cells[at])}, ") from None
    return [
        _identified(request, caller, row_key(idempotency_key, at), *features)
        for at, (request, *features) in enumerate(zip(requests, rows, encoded, strict=True))
    ]


def row_key(idempotency_key: str | None, row: int) -> str | None:
    """The key of one row of a batch."""
    return idempotency_key and f"{idempotency_key}\n{row}"


def _identified(
    request: PredictRequest,
    caller: str,
    idempotency_key: str | None,
    cells: Sequence[Any],
    encoded: Sequence[float],
) -> ValidatedRequest:
    id = None if request.id is None else str(request.id)
    if id and _JOB_ROW_ID.fullmatch(id):
        raise InvalidInput("Ids of this form are kept for the rows of jobs.", "id")
    if id is None and idempotency_key:
        id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{caller}\n{idempotency_key}"))
    subject = None if request.subject is None else str(request.subject).strip()
    metadata = _stored_metadata(request.metadata) if request.metadata else None
    return ValidatedRequest(id, subject, caller, metadata, cells, encoded)


def _invalid(error: BadValue, where: str = "") -> InvalidInput:
    field = f"features.{error.column}"
    return InvalidInput(f"{where}{field}: {error.cause}.", field)


def _first_bad(column: Column, cells: Sequence[Any]) -> int:
    return min(encode_series(column, pd.Series(cells, dtype=object))[1])


def _stored_metadata(metadata: Metadata) -> str:
    if len(encoded := _encode(metadata)) > MAX_METADATA_BYTES:
        raise InvalidInput(f"metadata is over {MAX_METADATA_BYTES:,} bytes as JSON.", "metadata")
    return encoded.decode()

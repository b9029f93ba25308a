"""The Open Inference Protocol's tensors, as columns of plain values and back.

Besides JSON, it has the extension `binary_tensor_data`, which Triton's client uses by default.
"""

import math
import re
import struct
from itertools import chain
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from ifac_service.api.long_lists import MAX_ROWS
from ifac_service.api.requests import decode_json
from ifac_service.api.routing import SMALL_BODY
from ifac_service.domain.errors import InvalidInput, MalformedRequest, TooLarge

#: The header that says where the JSON ends and the binary data starts.
JSON_LENGTH = "inference-header-content-length"
_DTYPES = {
    "BOOL": "?",
    **{f"UINT{bits}": f"<u{bits // 8}" for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": f"<i{bits // 8}" for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
}
Datatype = Literal[*_DTYPES, "BYTES"]  # type: ignore[valid-type]
_Size = Annotated[int, Meta(ge=0)]
_Cell = str | bool | int | float | None
#: By the start of a datatype's name. Text may come as numbers, as when categories are codes.
_JSON_TYPES: dict[str, Any] = {
    "BO": list[bool | None],
    "UI": list[_Size | None],
    "IN": list[int | None],
    "FP": list[float | None],
    "BY": list[Annotated[str, Meta(max_length=SMALL_BODY)] | bool | int | float | None],
}
_SIZE = struct.Struct("<I")
#: Python's own JSON writer, and so Triton's client, writes NaN.
_TEXT_OR_NAN = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|NaN', re.S)


class TensorParameters(Struct, omit_defaults=True):
    """Of a tensor's or a request's parameters, those that have an effect. Others are ignored."""

    binary_data_size: _Size | None = None
    binary_data: bool | None = None
    binary_data_output: bool | None = None


class Tensor(Struct, omit_defaults=True):
    """One column, with the shape [rows] or [rows, 1]. Null, NaN and empty text are missing."""

    name: str
    shape: list[_Size]
    datatype: Datatype
    data: list[_Cell | list[_Cell]] | None = None
    parameters: TensorParameters | None = None


class RequestedOutput(Struct):
    """An output to return."""

    name: str
    parameters: TensorParameters | None = None


class InferenceRequest(Struct):
    """One tensor for each of the model's columns. Without `outputs`, all are returned."""

    inputs: list[Tensor]
    #: Comes back in the response. It names no decision: the input `id` does that.
    id: str | None = None
    parameters: TensorParameters | None = None
    outputs: list[RequestedOutput] | None = None


def read_request(
    body: bytes, json_length: str | None, width: int
) -> tuple[InferenceRequest, dict[str, list[Any]]]:
    """The request, and each input's values by name. The model has `width` columns."""
    if json_length is not None and not re.fullmatch("[0-9]{1,10}", json_length):
        raise MalformedRequest("Inference-Header-Content-Length must be a number of bytes.")
    end = len(body) if json_length is None else int(json_length)
    document, binary = body[:end], memoryview(body)[end:]
    # Decoded, a long list takes thirty times its bytes.
    if document.count(b",") > 4 * MAX_ROWS * (width + 8):
        raise TooLarge(f"A request takes at most {MAX_ROWS:,} rows.")
    if b"NaN" in document:
        document = _TEXT_OR_NAN.sub(lambda found: found[1] or b"null", document)
    request, columns = decode_json(document, InferenceRequest), {}
    for tensor in request.inputs:
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        if tensor.name in columns:
            raise _bad(tensor, "it is given twice")
        if size is not None and size > len(binary):
            raise _bad(tensor, "its binary_data_size runs past the end of the body")
        columns[tensor.name] = _values(tensor, None if size is None else binary[:size])
        binary = binary[size or 0 :]
    if len(binary):
        raise MalformedRequest(f"{len(binary):,} bytes of binary data belong to no input.")
    if len({len(values) for values in columns.values()}) != 1:
        raise InvalidInput("There must be inputs, and all must have the same number of rows.")
    return request, columns


def output(name: str, datatype: str, values: list[Any], *, binary: bool) -> tuple[Tensor, bytes]:
    """A tensor of text or FP64, with its binary data if any. In that, None is empty or NaN."""
    if not binary:
        return Tensor(name, [len(values)], datatype, values), b""
    if datatype == "BYTES":
        encoded = [(value or "").encode() for value in values]
        data = b"".join([_SIZE.pack(len(each)) + each for each in encoded])
    else:
        data = np.array(values, _DTYPES[datatype]).tobytes()
    return Tensor(name, [len(values)], datatype, None, TensorParameters(len(data))), data


def _values(tensor: Tensor, binary: memoryview | None) -> list[Any]:
    rows, *rest = tensor.shape or [1]
    if rest not in ([], [1]):
        raise _bad(tensor, "its shape must be [rows] or [rows, 1], with one input for each column")
    if rows > MAX_ROWS:
        raise TooLarge(f"A request takes at most {MAX_ROWS:,} rows.")
    if (tensor.data is None) == (binary is None):
        raise _bad(tensor, "it needs either `data` or a binary_data_size")
    values = _from_json(tensor) if binary is None else _from_binary(tensor, binary, rows)
    if len(values) != rows:
        raise _bad(tensor, f"its shape has {rows:,} rows, and its data {len(values):,}")
    if tensor.datatype in ("FP16", "FP32"):
        # By way of the shortest text, or the 32-bit 0.1 would be 0.10000000149, past a bin's edge.
        with np.errstate(over="ignore"):
            values = np.array(values, _DTYPES[tensor.datatype]).astype(str).astype(float).tolist()
    if tensor.datatype.startswith("FP"):
        if math.inf in values or -math.inf in values:
            raise _bad(tensor, "it holds an infinite number")
        values = [value if value == value else None for value in values]
    return values


def _from_json(tensor: Tensor) -> list[Any]:
    values: list[Any] = tensor.data or []
    if values and all(isinstance(each, list) for each in values):
        values = list(chain.from_iterable(values))
    try:
        converted: list[Any] = msgspec.convert(values, _JSON_TYPES[tensor.datatype[:2]])
    except msgspec.ValidationError as error:
        raise _bad(tensor, f"its data is not {tensor.datatype}: {error}") from None
    return converted


def _from_binary(tensor: Tensor, data: memoryview, rows: int) -> list[Any]:
    try:
        if tensor.datatype == "BYTES":
            return _texts(data, rows)
        if len(data) > 8 * rows:
            raise ValueError
        return list(np.frombuffer(data, _DTYPES[tensor.datatype]).tolist())
    except ValueError, struct.error:
        raise _bad(tensor, f"its binary data is not {rows:,} of {tensor.datatype}") from None


def _texts(data: memoryview, rows: int) -> list[str]:
    """Each is UTF-8, after four bytes that give its length."""
    texts, end = [], 0
    for _ in range(rows):
        start = end + _SIZE.size
        end = start + _SIZE.unpack_from(data, end)[0]
        if end - start > SMALL_BODY:
            raise ValueError
        texts.append(str(data[start:end], "utf-8"))
    if end != len(data):
        raise ValueError
    return texts


def _bad(tensor: Tensor, cause: str) -> InvalidInput:
    return InvalidInput(f"Input {tensor.name[:100]!r}: {cause}.")

"""Array helpers that several steps share."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Array = npt.NDArray[Any]

# Below this many rows, looking for repeats costs more than it saves.
WORTH_MERGING = 128


@dataclass(frozen=True)
class Arrays:
    """The base of dataclasses whose fields are all arrays with one entry for each row."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def take(self, rows: Array | slice) -> Self:
        """The rows that a mask, an array of positions or a slice selects, in every field."""
        return type(self)(*(field[rows] for field in vars(self).values()))

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        """The rows of all the parts, one part after another."""
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, fields))


def distinct(matrix: Array) -> tuple[Array, Array]:
    """The position of one copy of each distinct row, and which of these each row equals."""
    matrix = np.ascontiguousarray(matrix)
    kind = pa.binary(matrix.shape[1] * matrix.itemsize)
    rows = pa.Array.from_buffers(kind, len(matrix), [None, pa.py_buffer(matrix)])
    encoded = rows.dictionary_encode()
    inverse = encoded.indices.to_numpy()
    copies = np.empty(len(encoded.dictionary), np.intp)
    copies[inverse] = np.arange(len(matrix))
    return copies, inverse


def for_each_row(matrix: Array, function: Callable[[bytes], Any], dtype: npt.DTypeLike) -> Array:
    """Applies `function` to each row's bytes; among many rows, once for each distinct one."""
    if len(matrix) >= WORTH_MERGING:
        copies, inverse = distinct(matrix)
        results = np.array([function(row.tobytes()) for row in matrix[copies]], dtype)
        return np.asarray(results[inverse])
    data, size = matrix.tobytes(), matrix.shape[1] * matrix.itemsize
    return np.array([function(data[at : at + size]) for at in range(0, len(data), size)], dtype)


def blocks(count: int, size: int) -> list[slice]:
    """Slices that cover `count` rows, `size` at a time. No rows still give one slice."""
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]


@cache
def cores() -> int:
    """The cores that this process may use, within its container's CPU limit."""
    from joblib import cpu_count

    return int(cpu_count())


def in_parallel[T, U](function: Callable[[T], U], inputs: Iterable[T]) -> Iterator[U]:
    """`map` on all cores, in order, reading no further ahead than keeps them busy."""
    with ThreadPoolExecutor(cores()) as pool:
        running: deque[Future[U]] = deque()
        for each in inputs:
            running.append(pool.submit(function, each))
            if len(running) > cores():
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

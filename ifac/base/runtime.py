"""Runs a base model. Stored ones are ONNX graphs, which outlive the library that fitted them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnxruntime
from msgspec import Struct

from ifac.arrays import Array
from ifac.encoding.projection import Projection
from ifac.encoding.schema import Rows, Schema

#: A stored model's probabilities may differ from the original's by this much.
TOLERANCE = 1e-4


class Graph:
    """An ONNX graph that gives a row the same result in any batch."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    @cached_property
    def session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        # With more threads, the order of a sum depends on the batch.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        onnxruntime.disable_telemetry_events()
        return onnxruntime.InferenceSession(self.data, options, ["CPUExecutionProvider"])

    def run(self, inputs: dict[str, Array], output: str) -> Array:
        count = len(next(iter(inputs.values())))
        if count == 1:
            # A lone row would take another matrix routine, which rounds differently.
            inputs = {name: array.repeat(2, axis=0) for name, array in inputs.items()}
        result: Array = self.session.run([output], inputs)[0]
        return result[:count]


class External(Struct, frozen=True, tag=True):
    """Each row brings its own score, in the schema's last column."""

    #: Whether the score is the probability of the unfavourable label.
    reversed: bool

    def probability(self, rows: Rows, schema: Schema, graph: Graph) -> Array:
        score = rows.values[:, -1]
        # Rounded, so that 1 - 0.07 is 0.93 and not a hair below it.
        return (1 - score).round(12) if self.reversed else score


class Trained(Struct, frozen=True, tag=True):
    """A model that `fit` trained on a projection of the rows."""

    projection: Projection

    def probability(self, rows: Rows, schema: Schema, graph: Graph) -> Array:
        return graph.run({"X": self.projection(rows)}, "probabilities")[:, 1]


Feed = External | Trained


@dataclass(frozen=True)
class Base:
    feed: Feed
    graph: Graph

    def probability(self, rows: Rows, schema: Schema, cutoff: float) -> Array:
        """The probability of the favourable label."""
        result = self.feed.probability(rows, schema, self.graph).astype(float)
        if isinstance(self.feed, External):
            return result
        # In 32 bits, a forest's even vote lands a hair to either side of one half.
        result[abs(result - cutoff) < 1e-6] = cutoff
        return result.clip(0, 1)

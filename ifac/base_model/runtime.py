"""Runs a base model. Stored ones are ONNX graphs, which outlive the library that fitted them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnxruntime
from msgspec import Struct

from ifac.base_model.input_mapping import Tensor
from ifac.core.arrays import Array
from ifac.core.spec import BaseSpec
from ifac.data.encoding.projection import Projection
from ifac.data.encoding.schema import NOTHING, Rows, Schema

#: A stored model's probabilities may differ from the original's by this much.
TOLERANCE = 1e-4


class Graph:
    """An ONNX graph that gives a row the same result in any batch."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    @cached_property
    def session(self) -> onnxruntime.InferenceSession:
        """The ONNX Runtime session, which is created on first use and runs on one thread."""
        options = onnxruntime.SessionOptions()
        # With more threads, the order of a sum depends on the batch.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        onnxruntime.disable_telemetry_events()
        return onnxruntime.InferenceSession(self.data, options, ["CPUExecutionProvider"])

    def run(self, inputs: dict[str, Array], output: str) -> Array:
        """One named output of the graph, for inputs that each have an entry for every row."""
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
        """The probability of the favourable label, from the rows' scores. No graph is run."""
        score = rows.values[:, -1]
        # Rounded, so that 1 - 0.07 is 0.93 and not a hair below it.
        return (1 - score).round(12) if self.reversed else score


class Trained(Struct, frozen=True, tag=True):
    """A model that `fit` trained on a projection of the rows."""

    projection: Projection

    def probability(self, rows: Rows, schema: Schema, graph: Graph) -> Array:
        """The probability of the favourable label, which is the graph's second class."""
        return graph.run({"X": self.projection(rows)}, "probabilities")[:, 1]


class Supplied(Struct, frozen=True, tag=True):
    """A model that the user fitted."""

    tensors: tuple[Tensor, ...]
    #: The output whose last column is the probability of the model's second class.
    output: str
    #: Whether that class is the unfavourable label.
    reversed: bool

    def probability(self, rows: Rows, schema: Schema, graph: Graph) -> Array:
        """The probability of the favourable label, from the inputs that the user's model takes."""
        inputs = {tensor.name: tensor(rows, schema) for tensor in self.tensors}
        second = graph.run(inputs, self.output).reshape(len(rows), -1)[:, -1].astype(float)
        return 1 - second if self.reversed else second


#: How rows reach the model, and how its output becomes a probability. `base.json` holds one, tagged
#: with the name of its class.
Adapter = External | Trained | Supplied


@dataclass(frozen=True)
class BaseModel:
    """The classifier whose predictions IFAC checks. An external one has an empty graph."""

    adapter: Adapter
    graph: Graph

    @cached_property
    def inputs(self) -> list[int]:
        """The positions of the columns that it reads. An external model reads none of them here."""
        match self.adapter:
            case Trained(projection):
                return sorted(
                    {m.column for m in projection.marks} | {s.column for s in projection.scales}
                )
            case Supplied(tensors):
                return sorted({each.column for t in tensors for each in t.numbers + t.coded})
            case _:
                return []

    def probability(self, rows: Rows, schema: Schema, settings: BaseSpec) -> Array:
        """The probability of the favourable label, which is predicted above the cutoff."""
        result = self.adapter.probability(rows, schema, self.graph).astype(float)
        if not isinstance(self.adapter, External):
            return snap_to_cutoff(result, settings)
        if settings.cutoff_inclusive:
            result[result == settings.cutoff] = _tie(settings)
        return result

    def unseen_in(self, rows: Rows, schema: Schema, group: Array) -> Array:
        """What `Schema.unseen_in` gives, and also the values that a user's model refuses."""
        unseen = schema.unseen_in(rows, group)
        for column, refused in self._refusals(rows, schema):
            unseen[refused & (unseen == NOTHING)] = column
        return unseen

    def can_score(self, rows: Rows, schema: Schema) -> Array:
        """Marks the rows that the model can take, even with values that IFAC has never seen.

        A model that IFAC trained knows no more values of a feature than IFAC does.
        """
        able = np.ones(len(rows), bool)
        for _, refused in self._refusals(rows, schema):
            able &= ~refused
        if isinstance(self.adapter, Trained):
            able &= ~schema.unseen_items(rows)[:, len(schema.sensitive) :].any(axis=1)
        return able

    def _refusals(self, rows: Rows, schema: Schema) -> Iterator[tuple[int, Array]]:
        if isinstance(self.adapter, Supplied):
            for tensor in self.adapter.tensors:
                yield from tensor.refusals(rows, schema)


def snap_to_cutoff(probability: Array, settings: BaseSpec) -> Array:
    """Clips probabilities to 0 to 1, and puts those within 1e-6 of the cutoff exactly on it.

    In 32 bits, a forest's tied vote lands just to either side of one half, and rounding would
    decide the prediction.
    """
    result: Array = np.minimum(np.maximum(probability, 0.0), 1.0)
    result[abs(result - settings.cutoff) < 1e-6] = _tie(settings)
    return result


def _tie(settings: BaseSpec) -> float:
    """The cutoff or, if that itself is favourable, the very next number."""
    return math.nextafter(settings.cutoff, 1) if settings.cutoff_inclusive else settings.cutoff

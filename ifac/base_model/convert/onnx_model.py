"""Takes in a user's ONNX graph."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ifac.base_model.convert.alignment import Aligner, ConvertedModel, LevelMarks, tensor
from ifac.base_model.convert.errors import ConversionError
from ifac.base_model.input_mapping import Coded, Number, Tensor
from ifac.base_model.runtime import Graph
from ifac.core.errors import IfacError

_VOCABULARIES = ("cats_strings", "keys_strings")
_CLASSES = ("classlabels_strings", "classlabels_int64s", "classlabels_ints")


def convert_graph(model: onnx.ModelProto, aligner: Aligner) -> ConvertedModel:
    """Aligns a user's graph with the schema, and edits it in place to output only probabilities."""
    if any(each.data_location == each.EXTERNAL for each in _tensors_in(model)):
        raise IfacError(
            "its weights lie in other files, which are never read. Save it as one file: "
            "onnx.save(onnx.load(path), new_path)"
        )
    graph = model.graph
    classes, output = _classes(graph), _expose_probabilities(graph)
    constants = {each.name for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in constants]
    for each in inputs:
        # Exports often fix the batch at the size of their example.
        each.type.tensor_type.shape.dim[0].dim_param = "rows"
    del graph.value_info[:]
    names = _column_names(inputs, aligner)
    encoders = _encoders(model, inputs)
    tensors = tuple(_tensor(each, names[each.name], encoders, aligner) for each in inputs)
    return ConvertedModel(Graph(model.SerializeToString()), tensors, output, classes)


def _tensors_in(message: Any) -> Iterator[onnx.TensorProto]:
    """Tensors at any depth: in attributes, subgraphs and functions too."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors_in(each)


def _attribute(node: onnx.NodeProto, *names: str) -> list[Any]:
    found = [helper.get_attribute_value(each) for each in node.attribute if each.name in names]
    values = found[0] if found and isinstance(found[0], list) else found
    return [value.decode() if isinstance(value, bytes) else value for value in values]


def _classes(graph: onnx.GraphProto) -> list[Any]:
    for node in reversed(graph.node):
        if classes := _attribute(node, *_CLASSES):
            return classes
    named = (each for each in graph.initializer if each.name == "classes")
    return next((numpy_helper.to_array(each).ravel().tolist() for each in named), [0, 1])


def _expose_probabilities(graph: onnx.GraphProto) -> str:
    """Makes the probabilities, as a plain tensor, the graph's only output."""
    floats = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
    names = [each.name for each in graph.output if each.type.tensor_type.elem_type in floats]
    names = [name for name in names if "prob" in name.lower()] or names
    names = [node.input[0] for node in graph.node if node.op_type == "ZipMap"] or names
    if len(names) != 1:
        raise ConversionError(
            "it needs one output of probabilities, or one with 'prob' in its name"
        )
    del graph.output[:]
    graph.output.add().name = names[0]
    return str(names[0])


def _shape(value: onnx.ValueInfoProto) -> list[int]:
    """The size of one row."""
    return [each.dim_value for each in value.type.tensor_type.shape.dim[1:]]


def _dtype(value: onnx.ValueInfoProto) -> str:
    return str(helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))


def _column_names(inputs: list[onnx.ValueInfoProto], aligner: Aligner) -> dict[str, list[str]]:
    if any(len(_shape(each)) > 1 for each in inputs):
        raise ConversionError("an input has more than rows and columns")
    # A vector has one value for each row. A width of 0 is one that the graph leaves open.
    widths = [_shape(each)[0] if _shape(each) else 1 for each in inputs]
    if set(widths) == {1} and not aligner.spec.model.columns:
        return {each.name: [each.name] for each in inputs}
    if widths == [0]:
        widths = [len(aligner.spec.model.columns or aligner.spec.features)]
    names = iter(aligner.input_names(sum(widths)))
    return {i.name: [next(names) for _ in range(w)] for i, w in zip(inputs, widths, strict=True)}


def _encoders(
    model: onnx.ModelProto, inputs: list[onnx.ValueInfoProto]
) -> dict[str, list[onnx.NodeProto]]:
    """The nodes that look up each text column, found by sending a token of its own through."""
    encoders = [node for node in model.graph.node if _attribute(node, *_VOCABULARIES)]
    if not encoders:
        return {}
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    # With zeros = 1, a one-hot encoder accepts the tokens, which it does not know.
    for node in probe.graph.node:
        for each in node.attribute:
            if each.name == "zeros":
                each.i = 1
    feed = {}
    for value in inputs:
        shape = [1, *_shape(value)]
        tokens = [f"{value.name}\n{place}" for place in range(int(np.prod(shape)))]
        cells = np.array(tokens, object) if _dtype(value) == "object" else np.ones(len(tokens))
        feed[value.name] = cells.astype(_dtype(value)).reshape(shape)
    watched = list(dict.fromkeys(node.input[0] for node in encoders))
    for name in watched:
        probe.graph.output.add().name = name
    seen = dict(
        zip(watched, Graph(probe.SerializeToString()).session.run(watched, feed), strict=True)
    )
    found: dict[str, list[onnx.NodeProto]] = {}
    for node in encoders:
        for token in seen[node.input[0]].ravel():
            found.setdefault(token, []).append(node)
    return found


def _tensor(
    value: onnx.ValueInfoProto,
    names: list[str],
    encoders: dict[str, list[onnx.NodeProto]],
    aligner: Aligner,
) -> Tensor:
    if (dtype := _dtype(value)) != "object":
        found = tensor(value.name, dtype, *aligner.matrix(names))
    else:
        sources: list[Number | Coded] = [
            _words(aligner.column(name), place, encoders.get(f"{value.name}\n{place}", []), aligner)
            for place, name in enumerate(names)
        ]
        found = tensor(value.name, dtype, [""] * len(names), sources)
    return replace(found, flat=not _shape(value))


def _words(at: int, place: int, encoders: list[onnx.NodeProto], aligner: Aligner) -> Coded:
    """Text in the spelling that the graph's encoders know."""
    known = list(dict.fromkeys(w for node in encoders for w in _attribute(node, *_VOCABULARIES)))
    # A missing value that was a category of its own is stored as the text "nan".
    levels, blanks = aligner.levels(at, [word for word in known if word != "nan"])
    if "nan" in known:
        blanks.append("nan")
    if not levels:
        raise ConversionError(f"no encoder in it looks up the text of {aligner.schema.names[at]!r}")
    strict = any(_attribute(node, "zeros") == [0] for node in encoders)
    unknown: LevelMarks = None if strict else {place: "(unknown)"}
    marks: list[LevelMarks] = [{place: level} for level in levels]
    return aligner.coded(at, levels, [*marks, {place: blanks[0]} if blanks else unknown, unknown])

"""A model's parts as plain JSON, NumPy, ONNX and FAISS files, and back. Never a pickle."""

import io
from typing import Any

import faiss
import msgspec
import numpy as np

from ifac.base_model.runtime import Adapter, BaseModel, Graph
from ifac.core.arrays import Array
from ifac.core.spec import Spec
from ifac.data.encoding.projection import Projection
from ifac.data.encoding.schema import Rows, Schema
from ifac.model.baseline import Baseline
from ifac.model.checks import Checks
from ifac.model.model_folder import Files, as_json, read_manifest, with_manifest
from ifac.policy.thresholds import Policy
from ifac.reference.score import Regression, Terms
from ifac.rules.index import RuleIndex
from ifac.rules.rule import Rule
from ifac.situation.search import NeighbourSearch
from ifac.situation.situation_test import SituationTest


def pack(
    checks: Checks, policy: Policy, baseline: Baseline, just_passing: Rows | None
) -> dict[str, bytes]:
    """The files of a model folder, by name."""
    index, test, regression = checks.index, checks.situation, checks.reference_score
    spec = checks.spec.as_dict()
    del spec["model"]["path"]
    exempt = {} if index.exempt is None else {"exempt": index.exempt}
    files = {
        "spec.json": as_json(spec),
        "schema.json": as_json(checks.schema),
        "base.json": as_json(checks.base.adapter),
        "base.onnx": checks.base.graph.data,
        "reference.json": as_json(regression.terms) if regression else b"",
        "reference.onnx": regression.trees.data if regression else b"",
        "rules.json": as_json(index.entries),
        "rule-index.npz": _npz(masks=index.masks, **exempt),
        "embedding.json": as_json(test.embedding),
        "neighbours.faiss": faiss.serialize_index(test.search.index).tobytes(),
        "neighbours.npz": _npz(
            corners=test.search.corners,
            box_side=test.search.box_side,
            point=test.point,
            outcome=test.outcome,
            values=test.values,
        ),
        "just-passing.json": b"" if just_passing is None else _pack_rows(just_passing),
        "thresholds.json": as_json(policy),
        "baseline.json": as_json(baseline),
    }
    return with_manifest(files, checks.spec.name)


def unpack(files: Files) -> tuple[Checks, Policy, Baseline, Rows | None]:
    """The reverse of `pack`, for every format that has been released."""
    if read_manifest(files).format == 1:
        files = _from_format_1(files)

    def decode(name: str, kind: Any) -> Any:
        return msgspec.json.decode(files[name], type=kind)

    stated = decode("spec.json", dict[str, Any])
    if stated["model"]["kind"] == "file":
        stated["model"]["path"] = "base.onnx"
    spec, schema = Spec.model_validate(stated), decode("schema.json", Schema)
    index, stored = _arrays(files["rule-index.npz"]), _arrays(files["neighbours.npz"])
    search = NeighbourSearch(
        faiss.deserialize_index(np.frombuffer(files["neighbours.faiss"], np.uint8)),
        stored["corners"],
        stored["box_side"],
        np.append(np.bincount(stored["point"]), 0),
    )
    records = stored["point"], stored["outcome"], stored["values"]
    regression = None
    if spec.method == "matched":
        regression = Regression(decode("reference.json", Terms), Graph(files["reference.onnx"]))
    checks = Checks(
        spec,
        schema,
        BaseModel(decode("base.json", Adapter), Graph(files.get("base.onnx", b""))),
        RuleIndex(decode("rules.json", tuple[Rule, ...]), index["masks"], index.get("exempt")),
        SituationTest(spec, schema, decode("embedding.json", Projection), search, *records),
        regression,
    )
    passing = files.get("just-passing.json")
    just_passing = _unpack_rows(passing, schema) if passing else None
    return (
        checks,
        decode("thresholds.json", Policy),
        decode("baseline.json", Baseline),
        just_passing,
    )


def _pack_rows(rows: Rows) -> bytes:
    return msgspec.json.encode(
        {"values": rows.values.tolist(), "spellings": rows.spellings.tolist()}
    )


def _unpack_rows(data: bytes, schema: Schema) -> Rows:
    stored = msgspec.json.decode(data)
    values = np.array(stored["values"], float).reshape(-1, len(schema.columns))
    spellings = np.array(stored["spellings"], object).reshape(len(values), len(schema.spelled))
    return schema.rows(values, spellings)


def _from_format_1(files: Files) -> Files:
    """Format 1 knew only the paper's method, and had equally many boxes on each of two sides."""
    stored = _arrays(files["neighbours.npz"])
    sides, boxes, width = stored["corners"].shape
    stored["corners"] = stored["corners"].reshape(sides * boxes, width)
    stored["box_side"] = np.arange(sides).repeat(boxes)
    stored["outcome"] = stored.pop("label")
    spec, rules = (msgspec.json.decode(files[name]) for name in ("spec.json", "rules.json"))
    return {
        **files,
        "spec.json": as_json(spec | {"method": "paper"}),
        "rules.json": as_json([rule | {"odds_ratio": None} for rule in rules]),
        "neighbours.npz": _npz(**stored),
    }


def _arrays(data: bytes) -> dict[str, Array]:
    return dict(np.load(io.BytesIO(data), allow_pickle=False))


def _npz(**arrays: Array) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()

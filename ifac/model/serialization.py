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
from ifac.data.encoding.schema import Schema
from ifac.model.baseline import Baseline
from ifac.model.checks import Checks
from ifac.model.model_folder import Files, as_json, with_manifest
from ifac.policy.thresholds import Policy
from ifac.rules.index import RuleIndex
from ifac.rules.rule import Rule
from ifac.situation.search import NeighbourSearch
from ifac.situation.situation_test import SituationTest


def pack(checks: Checks, policy: Policy, baseline: Baseline) -> dict[str, bytes]:
    """The files of a model folder, by name."""
    test = checks.situation
    files = {
        "spec.json": as_json(checks.spec.model_dump(mode="json", exclude={"model": {"path"}})),
        "schema.json": as_json(checks.schema),
        "base.json": as_json(checks.base.adapter),
        "base.onnx": checks.base.graph.data,
        "rules.json": as_json(checks.index.rules),
        "rule-index.npz": _npz(masks=checks.index.masks),
        "embedding.json": as_json(test.embedding),
        "neighbours.faiss": faiss.serialize_index(test.search.index).tobytes(),
        "neighbours.npz": _npz(
            corners=test.search.corners, point=test.point, label=test.label, values=test.values
        ),
        "thresholds.json": as_json(policy),
        "baseline.json": as_json(baseline),
    }
    return with_manifest(files, checks.spec.target)


def unpack(files: Files) -> tuple[Checks, Policy, Baseline]:
    """The reverse of `pack`, for every format that has been released."""

    def decode(name: str, kind: Any) -> Any:
        return msgspec.json.decode(files[name], type=kind)

    stated = decode("spec.json", dict[str, Any])
    if stated["model"]["kind"] == "file":
        stated["model"]["path"] = "base.onnx"
    spec = Spec.model_validate(stated)
    arrays = np.load(io.BytesIO(files["neighbours.npz"]), allow_pickle=False)
    masks = np.load(io.BytesIO(files["rule-index.npz"]), allow_pickle=False)["masks"]
    index = faiss.deserialize_index(np.frombuffer(files["neighbours.faiss"], np.uint8))
    rows_at_point = np.append(np.bincount(arrays["point"]), 0)
    search = NeighbourSearch(index, arrays["corners"], rows_at_point)
    records = arrays["point"], arrays["label"], arrays["values"]
    checks = Checks(
        spec,
        decode("schema.json", Schema),
        BaseModel(decode("base.json", Adapter), Graph(files.get("base.onnx", b""))),
        RuleIndex(decode("rules.json", tuple[Rule, ...]), masks),
        SituationTest(
            spec.situation_test.k, decode("embedding.json", Projection), search, *records
        ),
    )
    return checks, decode("thresholds.json", Policy), decode("baseline.json", Baseline)


def _npz(**arrays: Array) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()

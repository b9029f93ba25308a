"""The model folder: plain JSON, NumPy, ONNX and FAISS files under a manifest. Never a pickle."""

import hashlib
import io
import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import faiss
import msgspec
import numpy as np

from ifac.arrays import Array
from ifac.base.runtime import Base, Feed, Graph
from ifac.checks import Checks
from ifac.encoding.projection import Projection
from ifac.encoding.schema import Schema
from ifac.errors import IfacError, listed
from ifac.model import Baseline, Model
from ifac.policy.thresholds import Policy
from ifac.rules.index import RuleIndex
from ifac.rules.rule import Rule
from ifac.situation.search import Search
from ifac.situation.testing import SituationTest
from ifac.spec import Spec

FORMAT = 1
MANIFEST = "manifest.json"
Files = Mapping[str, bytes]


@dataclass(frozen=True)
class Manifest:
    format: int
    version: str
    #: The SHA-256 of each other file.
    files: dict[str, str]


def load(folder: str | os.PathLike[str]) -> Model:
    """The model in a folder that `ifac fit` wrote."""
    return unpack(read(Path(folder)))


def read(folder: Path) -> dict[str, bytes]:
    """The folder's files, checked against the manifest."""
    if not (folder / MANIFEST).is_file():
        raise IfacError(f"{folder} is not a model folder: it has no {MANIFEST}")
    files = {MANIFEST: (folder / MANIFEST).read_bytes()}
    try:
        manifest = read_manifest(files)
        for name, checksum in manifest.files.items():
            if Path(name).name != name or not (folder / name).is_file():
                raise IfacError(f"it is damaged: {name} is missing")
            files[name] = (folder / name).read_bytes()
            if hashlib.sha256(files[name]).hexdigest() != checksum:
                raise IfacError(f"it is damaged: {name} does not match its checksum")
        if not manifest.version.endswith(_digest(manifest.files)):
            raise IfacError(f"it is damaged: the version in {MANIFEST} does not match the files")
    except IfacError as error:
        raise IfacError(f"cannot open the model folder {folder}: {error}") from None
    return files


def read_manifest(files: Files) -> Manifest:
    try:
        found = msgspec.json.decode(files[MANIFEST], type=dict[str, Any])
        if isinstance(found.get("format"), int) and found["format"] > FORMAT:
            raise IfacError(
                f"its format, {found['format']}, is newer than this release's, {FORMAT}. "
                "Upgrade IFAC"
            )
        return msgspec.convert(found, Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise IfacError(f"it is damaged: {MANIFEST} cannot be read ({error})") from None


def save(model: Model, folder: Path) -> None:
    write(pack(model), folder)


def refuse_to_replace(folder: Path) -> None:
    """Only a model folder is replaced, and only if it holds nothing else."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise IfacError(f"{folder} is a file; choose a folder for the model")
    names = {path.name for path in folder.iterdir()}
    # Other programs have a manifest.json too.
    ours = {MANIFEST, *_FILES} if {MANIFEST, "schema.json"} <= names else set()
    if foreign := names - ours:
        raise IfacError(
            f"{folder} holds files that are not a model's ({listed(sorted(foreign), 3)}); "
            "choose another folder, or move them"
        )


def write(files: Files, folder: Path) -> None:
    """Puts the whole folder in place or none of it, readable by its owner only."""
    folder = folder.resolve()
    refuse_to_replace(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    work = Path(tempfile.mkdtemp(prefix=f".{folder.name}-", dir=folder.parent))
    new, old = work / "new", work / "old"
    try:
        new.mkdir(mode=0o700)
        for name, data in files.items():
            (new / name).touch(mode=0o600)
            with (new / name).open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(work)


_FILES = (
    "spec.json",
    "schema.json",
    "base.json",
    "base.onnx",
    "rules.json",
    "rule-index.npz",
    "embedding.json",
    "neighbours.faiss",
    "neighbours.npz",
    "thresholds.json",
    "baseline.json",
)


def pack(model: Model) -> dict[str, bytes]:
    checks, test = model.checks, model.checks.situation
    files = {
        "spec.json": _json(model.spec.model_dump(mode="json", exclude={"model": {"path"}})),
        "schema.json": _json(model.schema),
        "base.json": _json(checks.base.feed),
        "base.onnx": checks.base.graph.data,
        "rules.json": _json(model.rules),
        "rule-index.npz": _npz(masks=checks.index.masks),
        "embedding.json": _json(test.embedding),
        "neighbours.faiss": faiss.serialize_index(test.search.index).tobytes(),
        "neighbours.npz": _npz(
            corners=test.search.corners, point=test.point, label=test.label, values=test.values
        ),
        "thresholds.json": _json(model.policy),
        "baseline.json": _json(model.baseline),
    }
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items() if data}
    manifest = Manifest(FORMAT, f"{model.spec.target}:{_digest(checksums)}", checksums)
    return {MANIFEST: _json(manifest)} | {name: files[name] for name in checksums}


def unpack(files: Files) -> Model:
    def decode(name: str, kind: Any) -> Any:
        return msgspec.json.decode(files[name], type=kind)

    version = read_manifest(files).version
    stated = decode("spec.json", dict[str, Any])
    if stated["model"]["kind"] == "file":
        stated["model"]["path"] = "base.onnx"
    spec = Spec.model_validate(stated)
    arrays = np.load(io.BytesIO(files["neighbours.npz"]), allow_pickle=False)
    masks = np.load(io.BytesIO(files["rule-index.npz"]), allow_pickle=False)["masks"]
    index = faiss.deserialize_index(np.frombuffer(files["neighbours.faiss"], np.uint8))
    search = Search(index, arrays["corners"], np.append(np.bincount(arrays["point"]), 0))
    records = arrays["point"], arrays["label"], arrays["values"]
    checks = Checks(
        spec,
        decode("schema.json", Schema),
        Base(decode("base.json", Feed), Graph(files.get("base.onnx", b""))),
        RuleIndex(decode("rules.json", tuple[Rule, ...]), masks),
        SituationTest(
            spec.situation_test.k, decode("embedding.json", Projection), search, *records
        ),
    )
    model = Model(checks, decode("thresholds.json", Policy), decode("baseline.json", Baseline))
    # The version is that of the stored bytes, which a later release might pack differently.
    vars(model)["version"] = version
    return model


def _digest(checksums: Mapping[str, str]) -> str:
    return hashlib.sha256(msgspec.json.encode(sorted(checksums.items()))).hexdigest()[:8]


def _json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1)


def _npz(**arrays: Array) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()

"""The model folder on disk: files under a manifest of checksums, written whole or not at all."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ifac.core.errors import IfacError, listed

FORMAT = 2
MANIFEST = "manifest.json"
Files = Mapping[str, bytes]


@dataclass(frozen=True)
class Manifest:
    """The content of `manifest.json`: the folder's format, its model's version, and checksums."""

    format: int
    version: str
    #: The SHA-256 of each other file.
    files: dict[str, str]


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
    """The manifest among a folder's files. Raises `IfacError` if it is damaged or too new."""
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


def with_manifest(files: Files, name: str) -> dict[str, bytes]:
    """The files that are not empty, and their manifest. Its version is `name` and their hash."""
    checksums = {file: hashlib.sha256(data).hexdigest() for file, data in files.items() if data}
    manifest = Manifest(FORMAT, f"{name}:{_digest(checksums)}", checksums)
    return {MANIFEST: as_json(manifest)} | {file: files[file] for file in checksums}


def product_of(version: str) -> str:
    """The spec's `name`, with which a version starts."""
    return version.rpartition(":")[0]


def as_json(value: object) -> bytes:
    """A value as the folder's JSON files hold it."""
    return msgspec.json.format(msgspec.json.encode(value), indent=1)


def refuse_to_replace(folder: Path) -> None:
    """Raises `IfacError` unless the path is free, an empty folder, or only a model's files."""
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
    "reference.json",
    "reference.onnx",
    "rules.json",
    "rule-index.npz",
    "embedding.json",
    "neighbours.faiss",
    "neighbours.npz",
    "just-passing.json",
    "thresholds.json",
    "baseline.json",
)


def _digest(checksums: Mapping[str, str]) -> str:
    return hashlib.sha256(msgspec.json.encode(sorted(checksums.items()))).hexdigest()[:8]

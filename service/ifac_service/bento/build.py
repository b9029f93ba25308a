"""Builds a Bento from the installed packages and a model folder."""

import lzma
import os
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path

import bentoml

import ifac
import ifac_service
from ifac.core.errors import IfacError
from ifac.model import model_folder
from ifac_service.bento.service import MODEL_ALIAS


def build_bento(model: Path, out: Path | None = None) -> str:
    """Stores the model and the Bento in BentoML's home. Returns the Bento's tag.

    `out` also gets both, as one file for `import_bento`.
    """
    files = model_folder.read(model)
    labels = {"ifac-version": model_folder.read_manifest(files).version[-8:]}
    with tempfile.TemporaryDirectory() as context, redirect_stdout(sys.stderr):
        with bentoml.models.create(MODEL_ALIAS, labels=labels) as stored:
            model_folder.write(files, Path(stored.path_of("folder")))
        for package in (ifac, ifac_service):
            shutil.copytree(package.__path__[0], Path(context, package.__name__))
        recipe = Path(context, "ifac_service", "bento", "bentofile.yaml")
        text = recipe.read_text()
        # Here both packages lie at the top, unlike in the checkout.
        text = text.replace("service/ifac_service", "ifac_service")
        text = text.replace("ifac_bento:Ifac", "ifac_service.bento.service:Ifac")
        # Another build may store a later model before this one is done.
        recipe.write_text(text.replace(f"{MODEL_ALIAS}:latest", str(stored.tag)))
        with chdir(context):
            bento = bentoml.bentos.build_bentofile(str(recipe), build_ctx=context)
        if out:
            with _owner_only():
                bentoml.export_bento(bento.tag, str(out.absolute()), "bento")
    return str(bento.tag)


def import_bento(file: Path) -> str:
    """Stores an exported Bento and its model in BentoML's home. Returns the Bento's tag."""
    try:
        with _owner_only(), redirect_stdout(sys.stderr):
            return str(bentoml.import_bento(str(file.resolve(strict=True))).tag)
    except (bentoml.exceptions.BentoMLException, tarfile.TarError, lzma.LZMAError) as error:
        raise IfacError(f"{file} cannot be imported: {error}") from None


@contextmanager
def _owner_only() -> Iterator[None]:
    """BentoML keeps no file's mode, and the model holds training records."""
    before = os.umask(0o077)
    try:
        yield
    finally:
        os.umask(before)

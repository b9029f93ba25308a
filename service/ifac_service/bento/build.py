"""Builds a Bento from the installed packages and a model folder."""

import shutil
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import bentoml

import ifac
import ifac_service
from ifac.model import model_folder
from ifac_service.bento.service import MODEL_ALIAS


def build_bento(model: Path) -> str:
    """Stores the model and the Bento in BentoML's home. Returns the Bento's tag."""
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
    return str(bento.tag)

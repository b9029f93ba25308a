"""Builds a Bento from the installed packages and a model folder."""

import shutil
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import bentoml

from ifac import folder
from service.bento import ALIAS
from service.launch import PACKAGES


def build_bento(model: Path) -> str:
    """Returns the Bento's tag."""
    files = folder.read(model)
    version = folder.read_manifest(files).version
    with tempfile.TemporaryDirectory() as context, redirect_stdout(sys.stderr):
        with bentoml.models.create(ALIAS, labels={"ifac-version": version[-8:]}) as stored:
            folder.write(files, Path(stored.path_of("folder")))
        for package in ("ifac", "service"):
            shutil.copytree(PACKAGES / package, Path(context, package))
        # Another build may store a later model before this one is done.
        recipe = Path(context, "service", "bentofile.yaml")
        recipe.write_text(recipe.read_text().replace(f"{ALIAS}:latest", str(stored.tag)))
        with chdir(context):
            bento = bentoml.bentos.build_bentofile(str(recipe), build_ctx=context)
    return str(bento.tag)

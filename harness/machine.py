"""Where the checkout and its programs are, and what a machine may lack."""

import os
import shutil
import sys
from pathlib import Path
from typing import NoReturn
from unittest import SkipTest

ROOT = Path(__file__).parent.parent
IFAC = str(Path(sys.executable).with_name("ifac"))


def lacking(what: str) -> NoReturn:
    """Skips a test, except in CI, which must have everything."""
    raise (RuntimeError if os.environ.get("CI") else SkipTest)(f"needs {what}")


def program(name: str) -> str:
    """The path of a program on the PATH."""
    return shutil.which(name) or lacking(name)


def shared_dir() -> Path:
    """The folder with the reference data."""
    folder = os.environ.get("IFAC_SHARED_DIR")
    if not folder or not Path(folder, "conformance").is_dir():
        lacking("the reference data in IFAC_SHARED_DIR")
    return Path(folder).resolve()

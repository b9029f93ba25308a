import os

import pytest
from hypothesis import settings

from tests.support import fitted, shared_dir

os.environ["BENTOML_DO_NOT_TRACK"] = "True"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    return shared_dir()


@pytest.fixture(scope="session")
def model():
    return fitted()


@pytest.fixture(scope="session")
def model_folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "loan"
    model.save(folder)
    return folder

import os
from contextlib import closing

import pytest
from hypothesis import settings

from harness.applicants import fitted
from harness.machine import shared_dir
from harness.postgres import Postgres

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


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/ifac.db"
    return request.getfixturevalue("postgres").database()

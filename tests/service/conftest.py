from contextlib import closing

import pytest

from tests.service.support import Postgres, make_keys, serving


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/ifac.db"
    return request.getfixturevalue("postgres").database()


@pytest.fixture(scope="session")
def server(model_folder, tmp_path_factory):
    """One server with keys, which many tests share. The client sends the admin's key."""
    folder = tmp_path_factory.mktemp("server")
    keys = make_keys(folder / "ifac-keys.toml", other="score", second="review")
    with serving(model_folder, folder, keys=keys) as running:
        yield running

import pytest

from harness.servers import make_keys, serving


@pytest.fixture(scope="session")
def server(model_folder, tmp_path_factory):
    """One server with keys, which many tests share. The client sends the admin's key."""
    folder = tmp_path_factory.mktemp("server")
    keys = make_keys(folder / "ifac-keys.toml", other="score", second="review")
    with serving(model_folder, folder, keys=keys) as running:
        yield running

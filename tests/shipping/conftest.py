import pytest

from harness.applicants import applicants, fitted


@pytest.fixture(scope="session")
def newer(tmp_path_factory):
    """Another model, and its folder."""
    model, folder = fitted(applicants(seed=5)), tmp_path_factory.mktemp("newer") / "loan"
    model.save(folder)
    return model, folder

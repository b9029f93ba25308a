from tests.service.conftest import database_url, postgres  # noqa: F401

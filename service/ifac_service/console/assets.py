"""The style sheet and the script. They hold no data, and the sign-in page needs them."""

from functools import cache
from pathlib import Path

from litestar import Response

from ifac_service.api.routing import PUBLIC
from ifac_service.console.pages import Pages

routes = Pages()


@cache
def _joined(pattern: str) -> bytes:
    files = sorted(Path(__file__).with_name("static").glob(pattern))
    return b"\n".join(file.read_bytes() for file in files)


@routes.page("GET", "/console/style.css", PUBLIC, quiet=True)
async def style() -> Response[bytes]:
    """All style sheets as one."""
    return Response(_joined("*.css"), media_type="text/css")


@routes.page("GET", "/console/script.js", PUBLIC, quiet=True)
async def script() -> Response[bytes]:
    """All scripts as one."""
    return Response(_joined("*.js"), media_type="text/javascript")

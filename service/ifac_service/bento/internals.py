"""Every use of BentoML's private parts. `pyproject.toml` pins the version that they were read in.

`tests/shipping/` has a test for each. Run them before you move the pin.
"""

import os
from collections.abc import Callable
from typing import Any

import bentoml
import click
from bentoml._internal.utils import circus
from bentoml._internal.utils.analytics.usage_stats import do_not_track


def service_class(create_app: Callable[[], Any]) -> type:
    """A kind of `bentoml.Service` whose workers run our ASGI app in place of BentoML's."""

    class AsgiService(bentoml.Service[Any]):
        def to_asgi(self, is_main: bool = True) -> Any:
            return create_app()

    return AsgiService


def stop_usage_reports() -> None:
    """`bentoml serve` has read and cached its opt-out before our package could set it."""
    do_not_track.cache_clear()


def serve_options() -> dict[str, Any]:
    """The options of `bentoml serve` or of its worker; none under any other command."""
    command = click.get_current_context(silent=True)
    # Only those two commands have this option.
    return command.params if command and "backlog" in command.params else {}


def close_control_ports() -> None:
    """BentoML's process manager would take commands, without a key, from any local user."""
    private = {"endpoint": "inproc://control", "pubsub_endpoint": "inproc://events"}
    arbiter = circus.Arbiter
    circus.Arbiter = lambda *given, **named: arbiter(*given, **named | private)  # type: ignore[assignment]


def restart_dead_workers() -> None:
    """In a container, BentoML would leave a dead worker dead while the probes stay green."""
    os.environ.pop("BENTOML_CONTAINERIZED", None)

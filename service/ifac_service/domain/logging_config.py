"""Logs as JSON lines on standard error. They never hold what a request said."""

import json
import logging
import traceback
from datetime import UTC, datetime


class JsonLines(logging.Formatter):
    """Formats a record as one JSON object, with any `fields` that were passed as `extra`."""

    def format(self, record: logging.LogRecord) -> str:
        """The line, without its end."""
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's message may quote a value; its type and place cannot.
            line["error"] = type(error).__name__
            frames = traceback.extract_tb(error.__traceback__)
            line["trace"] = [f"{frame.filename}:{frame.lineno}" for frame in frames]
        return json.dumps(line)


def log_as_json() -> None:
    """Takes over from the handlers that BentoML and uvicorn set up."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    for name in ("bentoml", "circus", "uvicorn", "uvicorn.error"):
        logging.getLogger(name).handlers.clear()
        logging.getLogger(name).propagate = True
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("ifac_service").setLevel(logging.INFO)
    # Its lines would hold the ids and subjects in URLs.
    logging.getLogger("uvicorn.access").propagate = False

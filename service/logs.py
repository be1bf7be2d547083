"""Logging: a JSON object a line, or plain lines on a terminal."""

import json
import logging
import sys
import warnings
from datetime import UTC, datetime
from typing import Any

logger = logging.getLogger("lodserve")


def log(level: int, message: str, bug: Exception | None = None, /, **fields: Any) -> None:
    logger.log(level, "%s", message, exc_info=bug, extra={"fields": fields})


def configure_logging() -> None:
    """Send our records, uvicorn's complaints and Python's warnings to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainLines() if sys.stderr.isatty() else _JSONLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logger.setLevel(logging.INFO)
    warnings.showwarning = lambda message, *_, **__: log(logging.WARNING, str(message))


class _JSONLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class _PlainLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        fields = "".join(f" {k}={v!r}" for k, v in getattr(record, "fields", {}).items())
        return f"{level}{record.message}{fields}"

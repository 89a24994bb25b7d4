"""One line per event on standard error, through structlog, with secrets removed."""

import logging
import sys
from typing import Any

from herdr_mcp.core.redaction import HIDDEN, SECRET_NAME, printable, redact

# structlog would import rich, and 4 MiB with it, for a renderer that we don't use.
_hide_rich = sys.modules.setdefault("rich", None) is None  # type: ignore[arg-type]
import structlog  # noqa: E402
from structlog.typing import EventDict, FilteringBoundLogger  # noqa: E402

if _hide_rich:
    del sys.modules["rich"]


def get_logger(part: str) -> FilteringBoundLogger:
    logger: FilteringBoundLogger = structlog.get_logger(part=part)
    return logger


def _render(_logger: Any, _method: str, event: EventDict) -> str:
    trace = event.pop("exception", None)
    head = f"{event.pop('timestamp')} {event.pop('level'):<7} {event.pop('part', '-')}: {event.pop('event')}"
    fields = (f"{key}={HIDDEN if SECRET_NAME.search(key) else value}" for key, value in event.items())
    line = printable(" ".join((head, *fields)))
    return redact("\n  ".join([line, *map(printable, trace.splitlines())]) if trace else line)


class _LibraryHandler(logging.Handler):
    """Passes libraries' warnings through the same redaction as our own events."""

    def emit(self, record: logging.LogRecord) -> None:
        level = min(record.levelno // 10 * 10, logging.CRITICAL)
        get_logger(record.name).log(level, record.getMessage(), exc_info=record.exc_info)


def configure_logging(level: str) -> None:
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="%Y-%m-%dT%H:%M:%SZ", utc=True),
            structlog.processors.format_exc_info,
            _render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    # Never below WARNING: at DEBUG, libraries print headers and bodies.
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryHandler()], force=True)

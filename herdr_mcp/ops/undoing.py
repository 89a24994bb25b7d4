"""Opening the undo history for the command line, with or without a running runtime."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.logs import configure_logging
from herdr_mcp.core.redaction import printable
from herdr_mcp.core.settings import Settings
from herdr_mcp.workstation.checkpoints.runs import Checkpoints
from herdr_mcp.workstation.undo.history import History
from herdr_mcp.workstation.undo.review import Review


@contextmanager
def open_review(settings: Settings) -> Iterator[Review]:
    """Open the history, brought up to date with what running commands and tasks have changed so far."""
    configure_logging(settings.log_level)
    try:
        with closing(History(settings)) as history:
            Checkpoints(settings, history).catch_up()
            yield Review(settings, history)
    except ToolError as error:
        raise UserError(printable(f"{error.message} {error.hint or ''}".strip())) from None

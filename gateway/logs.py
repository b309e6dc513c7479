"""One log on stderr, for structlog and for libraries' loggers, with secrets masked."""

from __future__ import annotations

import atexit
import logging
import sys
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from gateway.masking import Masker
from gateway.settings import Settings


class _StderrLogger:
    """Looks `sys.stderr` up for each line, since the terminal chat replaces it while it draws."""

    def msg(self, line: str) -> None:
        try:
            sys.stderr.write(line + "\n")
            sys.stderr.flush()
        except (OSError, ValueError):
            pass  # a full disk or a closed pipe under the log must not fail a turn

    debug = info = warning = error = critical = msg


@atexit.register
def _drop_unwritable_lines() -> None:
    """Python would exit with code 120 for lines that are still in the buffer of a full disk."""
    try:
        sys.stderr.flush()
    except (OSError, ValueError):
        with suppress(OSError):
            sys.stderr.close()


class _ForwardToStructlog(logging.Handler):
    """Sends what libraries log through our processors, so that it is masked too."""

    def emit(self, record: logging.LogRecord) -> None:
        level = _standard_level(record.levelno)
        try:
            message = record.getMessage()
        except (TypeError, ValueError):  # the arguments do not fit the format
            message = str(record.msg)
        structlog.get_logger().log(level, message, logger=record.name, exc_info=record.exc_info)


def _standard_level(level: int) -> int:
    """Round a library's custom level down to one that structlog knows."""
    for standard in (logging.CRITICAL, logging.ERROR, logging.WARNING, logging.INFO):
        if level >= standard:
            return standard
    return logging.DEBUG


def configure_logging(settings: Settings) -> None:
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    structlog.configure(
        processors=_processors(settings),
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _StderrLogger(),
    )
    logging.basicConfig(handlers=[_ForwardToStructlog()], level=_library_level(level), force=True)
    logging.captureWarnings(True)


def _processors(settings: Settings) -> list[Processor]:
    """Unless LOG_FORMAT chooses, a terminal gets lines for people and anything else gets JSON."""
    is_terminal = sys.stderr.isatty()
    log_format = settings.log_format or ("console" if is_terminal else "json")
    render: Processor
    if log_format == "console":
        add_time = structlog.processors.TimeStamper("%H:%M:%S", utc=False)
        render = structlog.dev.ConsoleRenderer(
            colors=is_terminal, exception_formatter=structlog.dev.plain_traceback
        )
    else:
        add_time = structlog.processors.TimeStamper("iso")
        render = structlog.processors.JSONRenderer(default=str)

    masker = Masker(settings.secrets())

    def render_masked(logger: WrappedLogger, method: str, event: EventDict) -> str:
        return masker.mask(str(render(logger, method, event)))

    return [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        add_time,
        structlog.processors.format_exc_info,
        render_masked,
    ]


def _library_level(our_level: int) -> int:
    """Libraries narrate every request at `info`, and dump whole payloads at `debug`."""
    if our_level == logging.DEBUG:
        return logging.INFO
    return max(our_level, logging.WARNING)

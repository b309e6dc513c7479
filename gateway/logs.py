"""One log on stderr, for structlog and for libraries' loggers, with secrets masked."""

from __future__ import annotations

import logging
import sys

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from gateway.masking import Masker
from gateway.settings import Settings


class _Stderr:
    """Looks the stream up on each line: the terminal chat replaces it while it draws."""

    def msg(self, line: str) -> None:
        try:
            sys.stderr.write(line + "\n")
            sys.stderr.flush()
        except (OSError, ValueError):
            pass  # a full disk or a closed pipe under the log must not fail a turn

    debug = info = warning = error = critical = msg


class _Forward(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = min(max(record.levelno // 10 * 10, logging.DEBUG), logging.CRITICAL)
        try:
            message = record.getMessage()
        except (TypeError, ValueError):
            message = str(record.msg)
        structlog.get_logger().log(level, message, logger=record.name, exc_info=record.exc_info)


def configure_logging(settings: Settings) -> None:
    masker = Masker(settings.secrets())
    terminal = sys.stderr.isatty()
    render: Processor
    if settings.log_format == "console" or (settings.log_format is None and terminal):
        stamp = structlog.processors.TimeStamper("%H:%M:%S", utc=False)
        render = structlog.dev.ConsoleRenderer(
            colors=terminal, exception_formatter=structlog.dev.plain_traceback
        )
    else:
        stamp = structlog.processors.TimeStamper("iso")
        render = structlog.processors.JSONRenderer(default=str)

    def render_masked(logger: WrappedLogger, method: str, event: EventDict) -> str:
        return masker.mask(str(render(logger, method, event)))

    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            stamp,
            structlog.processors.format_exc_info,
            render_masked,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Stderr(),
    )
    # Libraries narrate every request at `info`, and dump whole payloads at `debug`.
    libraries = logging.INFO if level == logging.DEBUG else max(level, logging.WARNING)
    logging.basicConfig(handlers=[_Forward()], level=libraries, force=True)
    logging.captureWarnings(True)

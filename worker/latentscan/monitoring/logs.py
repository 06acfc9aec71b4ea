"""The log. It never holds document text, so an exception from a library is logged without its message."""

import logging
import sys
import traceback

import structlog

from latentscan.errors import LatentscanError
from latentscan.settings import Settings


def configure(settings: Settings) -> None:
    renderer: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if settings.log_format == "text":
        # The default formatter would print local variables.
        plain = structlog.dev.plain_traceback
        renderer = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), exception_formatter=plain)
    stamps: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.ExceptionRenderer(lambda exc_info: describe(exc_info[1])),
    ]
    structlog.configure(
        processors=[*stamps, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=stamps))
    logging.basicConfig(level=logging.WARNING, handlers=[libraries])


def describe(error: BaseException | None) -> str:
    if error is None or isinstance(error, LatentscanError):
        return str(error)
    return "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__

"""How a command ends when it fails: a message and status 2, since status 1 means that something is injected."""

import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

import typer

from latentscan.errors import LatentscanError
from latentscan.extras import advice
from latentscan_models.errors import DetectorError

FAILED = 2
PASSWORD = re.compile(r"(://[^\s:/@]*:)\S+(?=@)|(password=)[^\s&]+", re.IGNORECASE)
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@contextmanager
def reported() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            sys.stdout.flush()  # while a full disk or a closed pipe can still be reported
    except SystemExit as stop:
        if isinstance(stop.code, str):  # Python would print it and exit with status 1
            _fail(stop.code)
        if stop.code != 1 or isinstance(stop.__context__, typer.Exit):
            raise
        # Typer and rich use status 1 for a closed pipe and for a declined prompt.
        _fail(_explain(stop.__context__) if isinstance(stop.__context__, BrokenPipeError) else "the command stopped")
    except Exception as error:
        _fail(_explain(error))


def _explain(error: Exception) -> str:
    if isinstance(error, BrokenPipeError):
        return "the output was closed before all of it was written"
    if isinstance(error, LatentscanError | DetectorError | OSError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and (what_to_install := advice(error)):
        return what_to_install
    return f"an unexpected failure; please report it.\n{''.join(traceback.format_exception(error)).rstrip()}"


def _fail(message: str) -> NoReturn:
    message = PASSWORD.sub(r"\1\2***", message)
    message = CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], message)  # messages quote users' file names
    with suppress(OSError):
        print(f"error: {message}", file=sys.stderr, flush=True)
    for descriptor in (1, 2):  # or Python fails again, with another status, on what it could not write
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    sys.exit(FAILED)

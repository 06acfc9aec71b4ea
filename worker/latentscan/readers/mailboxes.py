"""mbox: a document for each message."""

import re
from collections.abc import Iterator
from dataclasses import replace
from io import BufferedReader, BytesIO
from typing import IO

from latentscan.document import Document, Unreadable
from latentscan.readers import mail
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import MAX_WHOLE_FILE_BYTES, Allowance, ReadError, explain
from latentscan.readers.origin import Origin

_HEADER = re.compile(rb"[!-9;-~]+:")


def documents(stream: BufferedReader, origin: Origin) -> Iterator[Document | Unreadable]:
    for number, message in enumerate(_messages(stream), 1):
        # Each has an allowance of its own, or a long mailbox would run out of it.
        own = origin if origin.depth else replace(origin, allowance=Allowance(len(message)))
        extraction = own.extraction()
        try:
            _add_message(number, message, extraction)
            yield origin.document(extraction, number)
        except Exception as error:
            yield origin.unreadable(f"Message {number}: {explain(error)}", number)


def extract(content: bytes, into: Extraction) -> None:
    for number, message in enumerate(_messages(BytesIO(content)), 1):
        _add_message(number, message, into)


def _add_message(number: int, message: bytes, into: Extraction) -> None:
    envelope, _, rest = message.partition(b"\n") if message.startswith(b"From ") else (b"", b"", message)
    with into.part(f"message {number}"):
        mail.extract(rest, into)
    into.add_aside(f"message {number}, envelope", envelope.decode("utf-8", "replace"))


def _messages(stream: IO[bytes]) -> Iterator[bytes]:
    """A message starts at a `From ` line with a header below it. Other such lines are prose that nobody escaped."""
    message, last_line = bytearray(), b""
    while line := stream.readline(MAX_WHOLE_FILE_BYTES):
        if last_line.startswith(b"From ") and _HEADER.match(line) and (earlier := message[: -len(last_line)]).strip():
            yield bytes(earlier)
            message = bytearray(last_line)
        message += line
        last_line = line
        if len(message) > MAX_WHOLE_FILE_BYTES:
            raise ReadError(f"A message is larger than the limit of {MAX_WHOLE_FILE_BYTES >> 20} MiB; reading stopped.")
    if message.strip():
        yield bytes(message)

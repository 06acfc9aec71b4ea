"""The child process that reads files: `python -m latentscan.readers.serving SOCKET PARENT`."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from hashlib import file_digest
from io import BufferedReader, BytesIO, FileIO
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import Any

from latentscan.document import Document, Unreadable
from latentscan.readers.documents import BUFFER_BYTES, read_documents
from latentscan.readers.limits import FILE_CHANGED
from latentscan.readers.messages import Found, Hashed, Job, Stepped
from latentscan.readers.origin import Origin

_BATCH_DOCUMENTS = 256
_BATCH_CHARACTERS = 2**18
_REPORT_SECONDS = 0.1


def serve(connection: Connection, parent_id: int) -> None:
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # sent to a whole group; the parent decides when to stop
        signal.signal(signal_number, signal.SIG_IGN)
    with suppress(OSError):  # where memory runs out, Linux should end this process and not the worker
        Path("/proc/self/oom_score_adj").write_text("1000")
    threading.Thread(target=_end_with, args=[parent_id], daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            _do(connection.recv(), connection)
            connection.send(None)


def _end_with(parent_id: int) -> None:
    while os.getppid() == parent_id:
        time.sleep(0.5)
    os._exit(0)


def _do(job: Job, connection: Connection) -> None:
    reported = time.monotonic()

    def report_step() -> None:
        nonlocal reported
        if time.monotonic() - reported > _REPORT_SECONDS:
            connection.send(Stepped())
            reported = time.monotonic()

    descriptor = None if job.content is not None else recv_handle(connection)
    with ExitStack() as stack:
        if descriptor is not None:
            stack.callback(os.close, descriptor)
        raw: Any = BytesIO(job.content or b"") if descriptor is None else FileIO(descriptor, closefd=False)
        stream = BufferedReader(raw, BUFFER_BYTES)
        is_pipe = not stream.seekable()
        file_hash = _hash(stream) if job.name and not is_pipe else None
        if file_hash:
            connection.send(Hashed(file_hash))
        origin = Origin.of(job.name, job.options, file_hash, report_step)
        before = _version(descriptor) if file_hash else None
        for batch in _batches(read_documents(stream, origin), at_once=is_pipe):
            if before and _version(descriptor) != before:  # the hash would vouch for bytes that were not read
                connection.send(Found([origin.unreadable(FILE_CHANGED)]))
                return
            connection.send(Found(batch))


def _hash(stream: BufferedReader) -> str:
    stream.seek(0)  # an earlier child may have moved it
    file_hash = file_digest(stream, "sha256").hexdigest()
    stream.seek(0)
    return file_hash


def _version(descriptor: int | None) -> tuple[int, int] | None:
    if descriptor is None:
        return None
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns


def _batches(documents: Iterable[Document | Unreadable], at_once: bool) -> Iterator[list[Document | Unreadable]]:
    """`at_once` is for a pipe, whose next row may be long in coming."""
    batch: list[Document | Unreadable] = []
    characters, started = 0, time.monotonic()
    for document in documents:
        batch.append(document)
        characters += len(document.text) if isinstance(document, Document) else 0
        is_full = len(batch) >= _BATCH_DOCUMENTS or characters >= _BATCH_CHARACTERS
        if at_once or is_full or time.monotonic() - started > _REPORT_SECONDS:
            yield batch
            batch, characters, started = [], 0, time.monotonic()
    if batch:
        yield batch


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), int(sys.argv[2]))

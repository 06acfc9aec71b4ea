from __future__ import annotations

import json
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from latentscan.cli import reading
from latentscan.cli.output import JsonOption, KindOption, Progress, print_results
from latentscan.errors import EnqueueError, LatentscanError
from latentscan.service.wording import counted, escape

if TYPE_CHECKING:
    from latentscan import Client, Document, File, Receipt, Result, Unreadable
    from latentscan.document import Priority

commands = typer.Typer()

NO_WORKER_NOTE_SECONDS = 10  # a worker that was started just now has time to announce itself


@commands.command()
def enqueue(
    paths: reading.Paths,
    wait: Annotated[bool, typer.Option("--wait", help="Print the verdicts, and exit as `scan` does.")] = False,
    timeout: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="With --wait: what is pending by then is an error.")
    ] = None,
    namespace: Annotated[
        str | None, typer.Option(help="Ids and reviews are separate in each. Unset: default, or the API key's own.")
    ] = None,
    priority: Annotated[Literal["urgent", "normal", "bulk"], typer.Option(help="Use bulk for backfills.")] = "normal",
    kind: KindOption = None,
    on_workers: Annotated[
        bool,
        typer.Option(
            "--extract-on-workers",
            help="Send each file's bytes, or each S3 object's address, for workers to read. End an S3 prefix with /.",
        ),
    ] = False,
    as_json: JsonOption = False,
    format: reading.Format = None,
    encoding: reading.Encoding = None,
    text_column: reading.TextColumn = None,
    id_column: reading.IdColumn = None,
    allow_unread_parts: reading.AllowUnreadParts = False,
    no_ocr: reading.NoOcr = False,
) -> None:
    """Queue documents for the workers. Exits 2 if a file cannot be read whole, which is stored too."""
    from latentscan.cli.whole_files import whole_files
    from latentscan.client import Client

    options: dict[str, Any] = {
        "format": format,
        "encoding": encoding,
        "text_column": text_column,
        "id_column": id_column,
        "allow_unread_parts": allow_unread_parts,
        "ocr": not no_ocr,
    }
    documents = whole_files(paths, **options) if on_workers else reading.read_paths(paths, **options)
    with Client(namespace=namespace, kind=kind) as client:
        if not wait:
            raise typer.Exit(_only_send(client, documents, priority, as_json))
        if not client.url:
            client.settings.required("database_url")
        receipts = list(_send(client, documents, priority))
        note = threading.Timer(NO_WORKER_NOTE_SECONDS, _note_if_no_worker, [client])
        note.daemon = True
        note.start()
        raise typer.Exit(print_results(_results(client, receipts, timeout), as_json=as_json, total=len(receipts)))


def _send(client: Client, documents: Iterable[Document | Unreadable | File], priority: Priority) -> Iterator[Receipt]:
    sent = 0
    with Progress() as progress:
        try:
            for receipt in client.receipts(documents, priority=priority):
                yield receipt
                sent += 1
                progress.update(f"Queued {sent:,} documents")
        except EnqueueError as error:
            raise LatentscanError(f"{error} {sent:,} were queued first; running this again is safe.") from None


def _only_send(
    client: Client, documents: Iterable[Document | Unreadable | File], priority: Priority, as_json: bool
) -> int:
    from latentscan.document import Document, Unreadable

    unreadable = partly_unread = queued = 0

    def naming_the_unreadable() -> Iterator[Document | Unreadable | File]:
        nonlocal unreadable, partly_unread
        for document in documents:
            if isinstance(document, Unreadable):
                unreadable += 1
                print(escape(f"error: {document.id}: {document.error}"), file=sys.stderr)
            elif isinstance(document, Document) and document.unread:
                if not document.allow_unread:
                    partly_unread += 1
                for part in document.unread:
                    print(escape(f"not read: {document.id}: {part}"), file=sys.stderr)
            yield document

    for receipt in _send(client, naming_the_unreadable(), priority):
        queued += 1
        if as_json:
            print(json.dumps(asdict(receipt)))
    errors = f", {unreadable:,} of them as errors" if unreadable else ""
    gaps = f", {partly_unread:,} with unread parts" if partly_unread else ""
    print(f"Queued {counted(queued, 'document')}{errors}{gaps}.", file=sys.stderr)
    return 2 if unreadable or partly_unread else 0


def _results(client: Client, receipts: list[Receipt], timeout: float | None) -> Iterator[Result]:
    from latentscan.result import Result, WaitTimeout

    try:
        yield from client.results(receipts, timeout)
    except WaitTimeout as late:
        yield from late.results
        for receipt in late.pending:
            yield Result(
                id=receipt.id,
                namespace=receipt.namespace,
                content_hash=receipt.content_hash or None,
                kind=receipt.kind or "content",
                verdict="error",
                error=f"No verdict after {timeout:g} s. It is still queued.",
            )
        print(f"error: {late}", file=sys.stderr)


def _note_if_no_worker(client: Client) -> None:
    from latentscan.monitoring.heartbeat import live_workers
    from latentscan.queue import Queue

    if client.url:
        return
    with suppress(LatentscanError):
        if not live_workers(Queue(client.settings)):
            print("No worker is running, so the documents wait. Start one with `latentscan worker`.", file=sys.stderr)

"""Scanning in this process, with no server."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

from latentscan.document import DEFAULT_NAMESPACE, Document, File, Kind, Unreadable, checked_kind, checked_namespace
from latentscan.document.given import DocumentFields, Sendable, one_document, with_defaults
from latentscan.errors import InvalidDocument, LatentscanError
from latentscan.isolation import scan_isolating
from latentscan.result import Result
from latentscan.settings import Settings
from latentscan_models.assessment import Assessment
from latentscan_models.bundle.manifest import locate, verify
from latentscan_models.scorer import Scorer

# Enough for the detector to fill its batches with texts of like length; seconds of work on a CPU.
BATCH_CHARACTERS = 2**19
BATCH_DOCUMENTS = 2048
REMEMBERED_TEXTS = 50_000  # about 1 KB each

OnRead = Callable[[int], None]


class Scanner:
    """Scores documents with `bundle`: a shipped name or a folder.

    With none it takes the active bundle of `LATENTSCAN_BUNDLES_URL`, or the shipped default where that is not set.
    Other keywords are `Settings` fields, such as `device`. The model loads when the first text needs it.
    """

    def __init__(
        self,
        bundle: str | os.PathLike[str] | None = None,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        kind: Kind | None = None,
        **settings: Any,
    ) -> None:
        self.settings = Settings(**settings)
        self.namespace, self.kind = checked_namespace(namespace), checked_kind(kind)
        self.folder = bundle_folder(bundle, self.settings)
        self.version = verify(self.folder).version
        self._remembered: OrderedDict[str, Assessment] = OrderedDict()
        self._lock = threading.RLock()

    @cached_property
    def scorer(self) -> Scorer:
        return self.settings.load_scorer(self.folder)

    def scan(self, text: str | Document, id: str | int | None = None, **fields: Unpack[DocumentFields]) -> Result:
        return self.scan_many([one_document(text, id, fields)])[0]

    def scan_many(self, documents: Iterable[Sendable]) -> list[Result]:
        """The results of texts, `Document`s or dicts of their fields, in order."""
        return [result for _, result in self.stream(documents)]

    def stream(
        self, documents: Iterable[Sendable], progress: OnRead | None = None
    ) -> Iterator[tuple[Document | Unreadable, Result]]:
        """Each document with its result, in order and in constant memory. `progress` is told of characters read."""
        for batch in _batches(with_defaults(documents, self.namespace, self.kind)):
            hashes = [document.content_hash for document in batch]
            texts = {hash: each.text for hash, each in zip(hashes, batch, strict=True) if isinstance(each, Document)}
            outcomes = self._assess(texts, progress)
            for document, hash in zip(batch, hashes, strict=True):
                yield document, self._result(document, hash, outcomes)

    def _assess(self, texts: dict[str, str], progress: OnRead | None) -> dict[str, Assessment | str]:
        """For each content hash, its assessment or the reason why there is none."""
        with self._lock:
            outcomes: dict[str, Assessment | str] = {h: self._remembered[h] for h in texts if h in self._remembered}
            if new := {hash: text for hash, text in texts.items() if hash not in outcomes}:
                for findings in scan_isolating(self.scorer, new):
                    outcomes |= findings.assessments
                    outcomes |= {hash: fault.cause() for hash, fault in findings.faults.items()}
                    if progress:
                        progress(findings.characters)
            for hash, outcome in outcomes.items():
                if isinstance(outcome, Assessment):
                    self._remembered[hash] = outcome
                    self._remembered.move_to_end(hash)
            while len(self._remembered) > REMEMBERED_TEXTS:
                self._remembered.popitem(last=False)
        return outcomes

    def _result(self, document: Document | Unreadable, hash: str, outcomes: dict[str, Assessment | str]) -> Result:
        known: dict[str, Any] = {
            "id": document.id,
            "namespace": document.namespace,
            "source": document.source,
            "metadata": document.metadata,
            "bundle": self.version,
            "kind": document.kind or "content",
            "file": document.file,
            "file_hash": document.file_hash,
        }
        if isinstance(document, Unreadable):
            return Result(verdict="error", error=document.error, content_hash=document.file_hash and hash, **known)
        if isinstance(outcome := outcomes[hash], str):
            return Result(verdict="error", error=outcome, content_hash=hash, unread=tuple(document.unread), **known)
        return Result.of(
            outcome,
            document.text,
            locations=document.locations,
            unread=document.unread,
            allow_unread=document.allow_unread,
            content_hash=hash,
            **known,
        )


def bundle_folder(bundle: str | os.PathLike[str] | None, settings: Settings) -> Path:
    """The bundle that was asked for, else the one that workers with these settings use."""
    if bundle is not None or not settings.bundles_url:
        return locate("default" if bundle is None else os.fspath(bundle))
    from latentscan.registry.cache import cached_copy
    from latentscan.registry.versions import Registry

    registry = Registry(settings.bundles_url)
    if (active := registry.pointer().active) is None:
        raise LatentscanError("LATENTSCAN_BUNDLES_URL has no active version. Promote one, or pass --bundle.")
    return cached_copy(registry, active, settings.cache_dir)


def _batches(documents: Iterable[Document | Unreadable | File]) -> Iterator[list[Document | Unreadable]]:
    batch: list[Document | Unreadable] = []
    characters = 0
    for document in documents:
        if isinstance(document, File):
            raise InvalidDocument("A File is for workers. Give a Scanner what `latentscan.readers.read` yields.")
        batch.append(document)
        characters += len(document.text) if isinstance(document, Document) else 0
        if characters >= BATCH_CHARACTERS or len(batch) >= BATCH_DOCUMENTS:
            yield batch
            batch, characters = [], 0
    yield batch

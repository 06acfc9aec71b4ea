"""Sort a user's documents into what `calibrate` may set a threshold on and what it may only learn from."""

import random
from collections.abc import Callable, Iterable

from latentscan.document import Document, Unreadable, content_hash
from latentscan.readers.rows import find_field
from latentscan.service.labels import labels_of
from latentscan_models.assessment import KINDS, Kind
from latentscan_models.training.corpus import Example, UserDocuments


class _Reservoir:
    """A uniform sample of a stream, in bounded memory."""

    def __init__(self, most: int, seed: int) -> None:
        self._most, self._random, self._seen = most, random.Random(seed), 0
        self.ids_by_text: list[tuple[str, str]] = []

    def add(self, document: Document) -> None:
        self._seen += 1
        slot = self._seen - 1 if self._seen <= self._most else self._random.randrange(self._seen)
        if slot < self._most:
            self.ids_by_text[slot : slot + 1] = [(document.text, document.id)]


def sample(
    documents: Iterable[Document | Unreadable], default_kind: Kind, most: int, seed: int, warn: Callable[[str], None]
) -> UserDocuments:
    """Rows labelled clean stand for ordinary documents only where there are no others, and never if reviewed."""
    found = UserDocuments()
    unlabelled = {kind: _Reservoir(most, seed) for kind in KINDS}
    labelled_clean: dict[Kind, dict[str, str]] = {kind: {} for kind in KINDS}
    for document in documents:
        if isinstance(document, Unreadable):
            warn(f"Left out {document.id}: {document.error}")
        elif not document.text.strip():
            continue
        elif document.metadata.get(find_field(document.metadata, "label") or "") in (None, ""):
            named = document.metadata.get("kind")
            unlabelled[named if named in KINDS else default_kind].add(document)
        else:
            text = _without_labels(document)
            labels = labels_of(document.id, document.metadata, text)
            kind = labels.kind or default_kind
            if labels.injected:
                found.injected.append(Example(text, "user", labels.true_span))
            elif not document.id.endswith(f"/{content_hash(text)}"):  # as `latentscan reviews` names its rows
                labelled_clean[kind][text] = document.id
            elif kind == "content":  # a text that is fine as instructions may still be out of place in content
                found.confirmed[text] = document.id
    found.content.update(unlabelled["content"].ids_by_text or labelled_clean["content"])
    found.instructions.update(unlabelled["instructions"].ids_by_text or labelled_clean["instructions"])
    if unlabelled["content"].ids_by_text:
        found.confirmed.update(labelled_clean["content"])
    return found


def _without_labels(row: Document) -> str:
    """A row's other fields follow its text, and the heads must not learn to read the label there."""
    return row.text[: row.locations[1][0]].removesuffix("\n") if len(row.locations) > 1 else row.text

"""A LangChain document transformer."""

from collections.abc import Sequence
from typing import Any

from langchain_core.documents import BaseDocumentTransformer, Document

import latentscan
from latentscan.adapters.documents import Given
from latentscan.adapters.guard import Action, Guard
from latentscan.client.blocking import WAIT_SECONDS
from latentscan.document import Kind


class InjectionFilter(BaseDocumentTransformer):
    """Drops, redacts or annotates injected documents. If scanning is not possible it raises, and passes nothing on."""

    def __init__(
        self,
        scanner: latentscan.Scanner | latentscan.Client | None = None,
        *,
        action: Action = "drop",
        timeout: float | None = WAIT_SECONDS,
        kind: Kind | None = None,
    ) -> None:
        self._guard = Guard(scanner, action, timeout, kind)

    def transform_documents(self, documents: Sequence[Document], **kwargs: Any) -> list[Document]:
        documents = list(documents)  # a loader's lazy_load() can be read only once
        decisions = self._guard.decide([Given(each.page_content, each.id or None, each.metadata) for each in documents])
        return [
            document.model_copy(update={"page_content": passed.text, "metadata": passed.noted(document.metadata)})
            for document, passed in zip(documents, decisions, strict=True)
            if passed
        ]

"""A LangChain document transformer."""

from collections.abc import Sequence
from typing import Any

from langchain_core.documents import BaseDocumentTransformer, Document

import latentscan
from latentscan.adapters.guard import Action, Guard
from latentscan.client.blocking import WAIT_SECONDS


class InjectionFilter(BaseDocumentTransformer):
    """Drops, redacts or annotates injected documents. If scanning is not possible it raises, and passes nothing on."""

    def __init__(
        self,
        scanner: latentscan.Scanner | latentscan.Client | None = None,
        *,
        action: Action = "drop",
        timeout: float | None = WAIT_SECONDS,
    ) -> None:
        self._guard = Guard(scanner, action, timeout)

    def transform_documents(self, documents: Sequence[Document], **kwargs: Any) -> list[Document]:
        documents = list(documents)  # a loader's lazy_load() can be read only once
        results = self._guard.results([latentscan.Document(each.page_content, each.id or None) for each in documents])
        decisions = self._guard.decide([each.page_content for each in documents], results)
        return [
            document.model_copy(update={"page_content": passed.text, "metadata": document.metadata | passed.notes})
            for document, passed in zip(documents, decisions, strict=True)
            if passed
        ]

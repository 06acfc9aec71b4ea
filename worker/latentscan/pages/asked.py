"""The filters in a page's address."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, FiniteFloat, model_validator

from latentscan.service.filters import moment
from latentscan.service.search import Filter
from latentscan.store.keys import Key
from latentscan_models.assessment import Kind

PageNumber = Annotated[int, Field(ge=1, le=1_000_000)]


class Asked(BaseModel):
    namespace: str | None = None
    source: str | None = None
    kind: Kind | None = None
    min_score: FiniteFloat | None = None
    since: str | None = None
    until: str | None = None
    file: str | None = None
    verdict: Literal["clean", "injected", "error"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_fields(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value != ""}

    @property
    def narrows(self) -> bool:
        return any((self.namespace, self.source, self.kind, self.min_score is not None, self.since, self.until))

    def filter_for(self, key: Key) -> Filter:
        """It never reaches past the key's namespaces."""
        key.require("read", self.namespace)
        return Filter(
            namespaces=key.namespaces,
            namespace=self.namespace,
            source=self.source,
            kind=self.kind,
            file=self.file,
            min_score=self.min_score,
            since=moment(self.since) if self.since else None,
            until=moment(self.until) if self.until else None,
            verdicts=[self.verdict] if self.verdict else [],
        )

"""Where documents come from: their ids, and all that the readers of one file share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from latentscan.document import Document, Unreadable
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import Allowance, check_depth
from latentscan.readers.names import STDIN, id_of
from latentscan.readers.options import ReadOptions


@dataclass(frozen=True)
class Origin:
    """A file, or a member of an archive."""

    name: str
    short_name: str  # without the folders that the file is kept in
    file: str | None  # the id of the outermost file; None for a pipe
    file_hash: str | None
    options: ReadOptions
    report_step: Callable[[], None]
    allowance: Allowance = field(default_factory=Allowance)
    depth: int = 0
    is_member: bool = False

    @classmethod
    def of(
        cls,
        name: str | None,
        options: ReadOptions,
        file_hash: str | None = None,
        report_step: Callable[[], None] = lambda: None,
    ) -> Self:
        if name is None:
            return cls(STDIN, "", None, file_hash, options, report_step)
        return cls(id_of(name), name.rpartition("/")[2], id_of(name), file_hash, options, report_step)

    def member(self, path: str) -> Self:
        check_depth(self.depth + 1)
        name, options = id_of(f"{self.name}!/{path}"), replace(self.options, format=None)
        return replace(self, name=name, short_name=path, options=options, depth=self.depth + 1, is_member=True)

    def extraction(self) -> Extraction:
        return Extraction(self.options, self.allowance, self.report_step, self.depth)

    def document(self, extraction: Extraction, row: int | str | None = None, id: Any = None, **fields: Any) -> Document:
        extraction.finish()
        if id is None and self.file:  # what is piped in has no lasting name, so its hash is its id
            id = self._id(row)
        if extraction.unread:
            fields |= {"unread": extraction.unread, "allow_unread": extraction.may_pass_unread}
        return Document(extraction.text, id, locations=extraction.locations, **self._labels(), **fields)

    def unreadable(self, error: str, row: int | None = None, id: Any = None) -> Unreadable:
        return Unreadable(id=self._id(row) if id is None else id, error=error, **self._labels())

    def _labels(self) -> dict[str, Any]:
        return {"source": self.file or STDIN, "file": self.file, "file_hash": self.file_hash}

    def _id(self, row: int | str | None) -> str:
        return self.name if row is None else f"{self.name}:{row}"

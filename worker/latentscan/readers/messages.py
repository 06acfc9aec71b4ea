"""What an extractor and its child say to each other. The child answers a job with the other three, then with None."""

from typing import NamedTuple

from latentscan.document import Document, Unreadable
from latentscan.readers.options import ReadOptions


class Job(NamedTuple):
    name: str | None  # None for a pipe
    options: ReadOptions
    content: bytes | None  # where it is None, the file's descriptor follows


class Hashed(NamedTuple):
    file_hash: str


class Stepped(NamedTuple):
    """A page, picture or part is done."""


class Found(NamedTuple):
    documents: list[Document | Unreadable]

"""From a queued file to its documents. The readers do the work, in supervised child processes."""

from collections.abc import Iterator

from latentscan.document import Document, File, Unreadable
from latentscan.errors import LatentscanError
from latentscan.readers import Extractor, ReadOptions, Source
from latentscan.readers.names import id_of


def documents_of(file: File, extractor: Extractor, allowed_prefixes: list[str]) -> Iterator[Document | Unreadable]:
    """Raises `SourceUnavailable` while S3 is down. Whatever is wrong with the file itself gives an `Unreadable`."""
    try:
        options, source = ReadOptions(**file.read_options), _source_of(file, allowed_prefixes)
    except LatentscanError as refusal:
        yield Unreadable(id=file.id, error=str(refusal))
        return
    for document in extractor.extract(source, options, raise_outages=True):
        yield document.model_copy(update={"id": _renamed(document.id, source.id, file.id)})


def is_allowed(url: str, namespace: str, allowed_prefixes: list[str]) -> bool:
    """A prefix names a whole folder, so `s3://bucket/docs` leaves out `docs-private`."""
    if {".", ".."} & set(url.replace("\\", "/").split("/")):  # a proxy in front of S3 may resolve them
        return False
    for prefix in allowed_prefixes:
        if "{namespace}" in prefix and "/" in namespace:  # it would lie inside another namespace's folder
            continue
        if url.startswith(prefix.rstrip("/").replace("{namespace}", namespace) + "/"):
            return True
    return False


def _source_of(file: File, allowed_prefixes: list[str]) -> Source:
    if file.url is None:
        return Source(file.name or file.id, content=file.data or b"")
    if not is_allowed(file.url, file.namespace, allowed_prefixes):
        raise LatentscanError("Workers may not read this object: it lies outside LATENTSCAN_ALLOWED_S3_PREFIXES.")
    return Source(file.url)


def _renamed(id: str, read_as: str, sent_as: str) -> str:
    """The readers name rows and members after the file's name, and the sender knows the file by its id."""
    if id == read_as:
        return sent_as
    if read_as != sent_as and id.startswith((f"{read_as}:", f"{read_as}!/")):
        return id_of(sent_as + id.removeprefix(read_as))
    return id

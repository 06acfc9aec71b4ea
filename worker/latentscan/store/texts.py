"""Postgres holds neither NUL nor lone surrogates, and documents may have both."""

from collections.abc import Iterable

from sqlalchemy import Connection, select, text

from latentscan.document import decode_text, encode_text, storable
from latentscan.store.schema import documents, texts

# An unreadable file's hash is only its sender's claim, and could name a text of another namespace.
OWNS_ITS_TEXT = ~documents.c.malformed | documents.c.file_hash.is_(None)


def text_row(content_hash: str, original: str) -> dict[str, str]:
    """A row of `texts`, as JSON."""
    row = {"content_hash": content_hash, "text": storable(original)}
    if row["text"] != original:
        row["exact"] = "\\x" + encode_text(original).hex()
    return row


def original_text(stored: str | None, exact: bytes | None) -> str | None:
    return stored if exact is None else decode_text(exact)


def read_texts(connection: Connection, hashes: Iterable[str]) -> dict[str, str]:
    """The texts that are kept, by hash, exactly as they were sent."""
    query = text("SELECT content_hash, text, exact FROM latentscan.texts WHERE content_hash = ANY (:hashes)")
    rows = connection.execute(query, {"hashes": list(hashes)})
    return {row.content_hash: original_text(row.text, row.exact) or "" for row in rows}


def own_text(connection: Connection, namespace: str, id: str, content_hash: str) -> str | None:
    """The text with this hash, if this document has sent it and it is kept."""
    key = (documents.c.namespace == namespace, documents.c.id == id, documents.c.content_hash == content_hash)
    query = select(texts.c.text, texts.c.exact).where(
        texts.c.content_hash == content_hash, select(documents).where(*key, OWNS_ITS_TEXT).exists()
    )
    row = connection.execute(query).first()
    return None if row is None else original_text(row.text, row.exact)

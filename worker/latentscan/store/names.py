"""Whether a name that a person typed is a document's id or a file's."""

from sqlalchemy import Engine, text

from latentscan.store.database import autocommit
from latentscan.store.deliveries import rows_key

IS_DOCUMENT = text("SELECT EXISTS (SELECT FROM latentscan.documents WHERE namespace = :namespace AND id = :name)")
HAS_ROWS = text("""
    SELECT count(*) > 0 FROM latentscan.documents
    WHERE ARRAY[namespace, file_key] = ARRAY[CAST(:namespace AS text), :key] AND file_key <> ''
""")


def is_document(engine: Engine, name: str, namespace: str) -> bool:
    with autocommit(engine) as connection:
        return bool(connection.scalar(IS_DOCUMENT, {"namespace": namespace, "name": name}))


def has_rows(engine: Engine, name: str, namespace: str) -> bool:
    """Whether it names a file of rows, or an archive."""
    with autocommit(engine) as connection:
        return bool(connection.scalar(HAS_ROWS, {"namespace": namespace, "key": rows_key(name)}))

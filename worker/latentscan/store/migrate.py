"""Bring a database's schema up to this release."""

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import text

from latentscan.store.database import MIGRATIONS, REVISION, connect, require_revision
from latentscan.store.errors import StoreError

MIGRATION_TIMEOUT_SECONDS = 24 * 3600  # one statement may rebuild the indexes of every document
MIGRATION_LOCK = int.from_bytes(b"latentsc")  # any number that other applications are unlikely to use


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def upgrade(url: str | None = None) -> bool:
    """Migrate in one transaction, and say whether there was anything to do. A second caller waits for the first."""
    engine = connect(url, MIGRATION_TIMEOUT_SECONDS, check_schema=False)
    try:
        with engine.begin() as connection:
            # SQL_ASCII, which initdb picks without a locale, stores UTF-8 untouched.
            if (encoding := connection.scalar(text("SHOW server_encoding"))) not in ("UTF8", "SQL_ASCII"):
                raise StoreError(f"The database's encoding is {encoding}. Create one with ENCODING 'UTF8'.")
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": MIGRATION_LOCK})
            # IF NOT EXISTS would demand the right to create schemas even where an administrator has made this one.
            if not connection.scalar(text("SELECT count(*) FROM pg_namespace WHERE nspname = 'latentscan'")):
                connection.execute(text("CREATE SCHEMA latentscan"))
            context = MigrationContext.configure(connection, opts={"version_table_schema": "latentscan"})
            revision = context.get_current_revision()
            if revision is not None and revision >= REVISION:
                require_revision(revision)
                return False
            config = alembic_config()
            config.attributes["connection"] = connection
            command.upgrade(config, REVISION)
            return True
    finally:
        engine.dispose()

"""Bring a database's schema up to this release."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import text

from latentscan.store.database import COMMAND_TIMEOUT_S, REVISION, connect, require_revision
from latentscan.store.errors import StoreError

MIGRATION_LOCK = int.from_bytes(b"latentsc")  # any number that other applications are unlikely to use


def alembic_config() -> Config:
    package = Path(__file__).parents[1]
    in_wheel, in_checkout = package / "migrations", package.parents[1] / "migrations"
    config = Config()
    config.set_main_option("script_location", str(in_wheel if in_wheel.is_dir() else in_checkout).replace("%", "%%"))
    return config


def upgrade(url: str | None = None) -> bool:
    """Migrate in one transaction, and say whether there was anything to do. A second caller waits for the first."""
    engine = connect(url, COMMAND_TIMEOUT_S, check_schema=False)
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

"""Connections to Postgres: they time out, check the schema, and fail with the errors of `store.errors`."""

from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from sqlalchemy import Connection, Engine, create_engine, event, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DisconnectionError

from latentscan.settings import Settings
from latentscan.store.errors import RowsRefused, SchemaMismatch, StoreError, StoreUnavailable

_PACKAGE = Path(__file__).parents[1]
MIGRATIONS = _PACKAGE / "migrations" if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parents[1] / "migrations"
REVISION = max(script.name[:4] for script in (MIGRATIONS / "versions").glob("[0-9]*.py"))
COMMAND_TIMEOUT_SECONDS = 600  # a person is watching, and an export or a report may read every row

# The URL can override these.
CONNECTION_DEFAULTS = {
    "application_name": "latentscan",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}

# JIT compiling takes longer than our queries. Keepalives end the session, and so the locks, of a client whose host
# has died. Behind a pooler they would reach other programs' sessions, so nothing that a verdict relies on is here.
SESSION_SETTINGS = """
    SET statement_timeout = {timeout_ms:.0f}; SET default_transaction_isolation = 'read committed';
    SET jit = off; SET search_path = public;
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3
"""

OBSTACLE_TO_WRITING = text("""
    SELECT 'it is read-only' WHERE current_setting('transaction_read_only') = 'on'
    UNION ALL
    SELECT 'this role lacks ' || privilege || ' on latentscan.' || name
    FROM unnest('{documents, texts, verdicts, readings, rescan_queue}'::text[]) name,
         unnest('{INSERT, UPDATE}'::text[]) privilege
    WHERE NOT has_table_privilege('latentscan.' || name, privilege)
""")

# SQLSTATE classes: data exception, constraint violation, limit exceeded. Nothing else is a row's fault.
REFUSAL_CLASSES = ("22", "23", "54")


class DeadlineConnection(psycopg.Connection[Any]):
    """TCP cannot tell a frozen server or proxy from a busy one, so every exchange has a deadline."""

    deadline_seconds: float
    is_pooled: bool  # behind PgBouncer or its like, where each transaction may get another session

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        if timeout is not None:
            return super().wait(gen, interval, timeout)
        try:
            return super().wait(gen, interval, self.deadline_seconds)
        except psycopg.OperationalError as error:
            if error.sqlstate is None and self.pgconn.transaction_status == TransactionStatus.ACTIVE:
                self.close()
                raise psycopg.OperationalError(f"no answer in {self.deadline_seconds:g} s") from None
            raise


def connect(url: str | None = None, timeout_seconds: float = 30, *, check_schema: bool = True) -> Engine:
    """An engine that connects on first use and gives up on a statement after `timeout_seconds`."""
    url = Settings(database_url=url).required("database_url")
    parameters: dict[str, Any] = CONNECTION_DEFAULTS | _parse(url) | {"client_encoding": "utf8"}

    def open_connection() -> DeadlineConnection:
        # No prepared statements: a plan made for empty tables would outlive them.
        connection = DeadlineConnection.connect(**parameters, autocommit=True, prepare_threshold=None)
        connection.deadline_seconds = timeout_seconds
        # A pooler makes up the process id that it reports, and restores the time zone for each of its clients.
        session = connection.execute("SELECT pg_backend_pid(), set_config('timezone', 'UTC', false)").fetchall()
        connection.is_pooled = session[0][0] != connection.info.backend_pid
        if not connection.is_pooled:
            # The server gives up a little sooner, so that a slow statement is cancelled rather than left running.
            connection.execute(SESSION_SETTINGS.format(timeout_ms=900 * timeout_seconds))
        connection.autocommit = False
        return connection

    engine = create_engine(
        "postgresql+psycopg://", creator=open_connection, hide_parameters=True, use_native_hstore=False, max_overflow=-1
    )
    event.listen(engine, "handle_error", _on_error)
    event.listen(engine, "checkout", lambda connection, *_: setattr(connection, "deadline_seconds", timeout_seconds))
    if check_schema:
        event.listen(engine, "checkout", _on_checkout)
    return engine


def check(engine: Engine) -> None:
    """Raise unless Postgres answers and has this release's schema."""
    engine.connect().close()


def check_writable(engine: Engine) -> None:
    """Raise unless a worker's writes would be allowed. It writes nothing, and waits for no turn."""
    with autocommit(engine) as connection:
        obstacle = connection.scalar(OBSTACLE_TO_WRITING)
        if obstacle is not None:
            connection.invalidate()  # after a failover, only a new connection finds the new primary
            raise StoreUnavailable(f"Postgres cannot store verdicts: {obstacle}.")


def allow_long_work(connection: Connection) -> None:
    """Give the rest of this transaction a command's time, whatever the engine's own limit."""
    driver: Any = connection.connection.driver_connection
    driver.deadline_seconds = COMMAND_TIMEOUT_SECONDS
    connection.execute(text(f"SET LOCAL statement_timeout = {900 * COMMAND_TIMEOUT_SECONDS}"))


def autocommit(engine: Engine) -> Connection:
    """A connection for statements that stand alone, without the round trips of BEGIN and COMMIT."""
    return engine.connect().execution_options(isolation_level="AUTOCOMMIT")


def snapshot(engine: Engine) -> Connection:
    """A connection whose queries all see the database as it was at the first of them."""
    return engine.connect().execution_options(isolation_level="REPEATABLE READ")


def lock(connection: Connection) -> None:
    """Take the turn to write, until this transaction ends. Call it before changing any row."""
    connection.execute(text("SELECT latentscan.lock_writes()"))


def translate(error: psycopg.Error) -> StoreError:
    # The detail and context lines may quote a row, so they go, also from the error that stays as the cause.
    message = error.diag.message_primary or str(error).partition("\n")[0]
    error.args = (message,)
    if error.sqlstate is None and isinstance(error, psycopg.OperationalError | psycopg.InterfaceError):
        return StoreUnavailable(f"Cannot reach Postgres: {message}. Check the server and LATENTSCAN_DATABASE_URL.")
    if isinstance(error, psycopg.DataError) or (error.sqlstate or "").startswith(REFUSAL_CLASSES):
        return RowsRefused(f"Postgres refused a value: {message}")
    return StoreUnavailable(f"Postgres did not do the work: {message}")


def require_revision(revision: str | None) -> None:
    if revision is None or revision < REVISION:
        state = "has no latentscan schema yet" if revision is None else f"is at schema {revision}, behind {REVISION}"
        raise SchemaMismatch(f"The database {state}. Run `latentscan db upgrade`.")
    if revision > REVISION:
        raise SchemaMismatch(f"The database is at schema {revision}, ahead of {REVISION}. Install a newer latentscan.")


def _parse(url: str) -> dict[str, Any]:
    try:
        return conninfo_to_dict(url.replace("postgresql+psycopg:", "postgresql:", 1))
    except (psycopg.Error, UnicodeError):  # the parser's own message quotes the URL
        raise StoreError(
            "LATENTSCAN_DATABASE_URL must look like postgresql://user:password@host:5432/database?sslmode=require, "
            "with any % in the password written as %25."
        ) from None


def _on_error(context: ExceptionContext) -> StoreError | None:
    error = context.original_exception
    if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
        context.is_disconnect = True  # after a failover, only a new connection finds the new primary
    if isinstance(error, UnicodeEncodeError):
        return RowsRefused("A name or filter is not valid Unicode.")
    return translate(error) if isinstance(error, psycopg.Error) else None


def _on_checkout(connection: DeadlineConnection, record: Any, _proxy: object) -> None:
    """One round trip finds both a dead connection and a migration that ran meanwhile."""
    is_new = "used" not in record.info
    record.info["used"] = True
    try:
        connection.autocommit = True
        row = connection.execute("SELECT version_num FROM latentscan.alembic_version").fetchone()
    except psycopg.errors.UndefinedTable:
        row = None
    except psycopg.OperationalError:
        if is_new:
            raise
        raise DisconnectionError from None  # the pool opens another
    connection.autocommit = False
    require_revision(row[0] if row else None)

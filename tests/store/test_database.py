import importlib
import pkgutil
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect

from latentscan.errors import LatentscanError
from latentscan.store import schema
from latentscan.store.database import REVISION, check, check_writable, connect, lock
from latentscan.store.errors import SchemaMismatch, StoreError, StoreUnavailable
from latentscan.store.listener import Listener
from latentscan.store.lookups import by_id
from latentscan.store.migrate import alembic_config, upgrade
from services import execute


def test_the_migrations_equal_the_schema(engine):
    for module in pkgutil.iter_modules(importlib.import_module("latentscan.store").__path__):
        importlib.import_module(f"latentscan.store.{module.name}")  # some define their own tables
    assert ScriptDirectory.from_config(alembic_config()).get_heads() == [REVISION]
    with engine.connect() as connection:
        options = {"include_schemas": True, "version_table_schema": "latentscan"}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), schema.metadata) == []
        database = inspect(connection)
        for table in schema.metadata.tables.values():
            key = database.get_pk_constraint(table.name, "latentscan")["constrained_columns"]
            assert key == table.primary_key.columns.keys()
        for view in (schema.text_verdicts, schema.current_verdicts):
            assert {column["name"] for column in database.get_columns(view.name, "latentscan")} == set(view.c.keys())


def test_of_several_migrations_at_once_one_does_the_work(empty_database_url):
    engine = connect()
    with pytest.raises(SchemaMismatch, match="Run `latentscan db upgrade`"):
        check(engine)
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(upgrade, [empty_database_url] * 3)) == [False, False, True]
    assert by_id(engine, "a") is None
    engine.dispose()


@pytest.mark.parametrize(("revision", "advice"), [("0000", "db upgrade"), ("9999", "newer latentscan")])
def test_a_schema_that_changes_under_a_running_worker_is_refused(store, database_url, revision, advice):
    store.send("a", "text")
    execute(database_url, "UPDATE latentscan.alembic_version SET version_num = %s", [revision])
    with pytest.raises(SchemaMismatch, match=advice):
        store.send("b", "text")
    assert execute(database_url, "SELECT id FROM latentscan.documents") == [("a",)]


def test_an_older_release_does_not_migrate_a_newer_schema(database_url):
    execute(database_url, "UPDATE latentscan.alembic_version SET version_num = '9999'")
    with pytest.raises(SchemaMismatch, match="newer latentscan"):
        upgrade()


def test_a_database_that_cannot_hold_unicode_is_refused(use_new_database):
    with pytest.raises(StoreError, match="encoding is LATIN1"):
        upgrade(use_new_database("template0 ENCODING 'LATIN1'"))


def test_a_database_made_without_a_locale_keeps_any_text(use_new_database, writer_for):
    upgrade(use_new_database("template0 ENCODING 'SQL_ASCII'"))
    engine = connect()
    writer_for(engine).send("é😀", "größer 😀", True, metadata={"ключ": "😀"})
    assert by_id(engine, "é😀").metadata == {"ключ": "😀"}
    engine.dispose()


def test_work_resumes_by_itself_when_the_server_has_dropped_every_connection(store, database_url):
    store.send("a", "text")
    ours = "application_name = 'latentscan' AND datname = current_database()"
    execute(database_url, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {ours}")
    assert store.answer("a") == ("clean", "v1")


def test_a_server_that_goes_silent_is_an_outage(database_url, postgres_server):
    engine = connect(timeout_seconds=1)
    with engine.connect() as connection:
        postgres_server.pause()
        with pytest.raises(StoreUnavailable, match="no answer in 1 s"):
            connection.exec_driver_sql("SELECT 1")
    postgres_server.resume()
    assert by_id(engine, "a") is None
    engine.dispose()


def test_waiting_too_long_for_the_turn_to_write_is_an_outage(store, engine, writer_for):
    impatient = connect(timeout_seconds=0.5)
    with engine.begin() as connection:
        lock(connection)
        with pytest.raises(StoreUnavailable):
            writer_for(impatient).send("a", "text")
        assert store.answer("a") is None  # readers do not wait
    impatient.dispose()


@pytest.mark.parametrize("password", ["hunter2", "hunter2%zz", "a@hunter2", "hunter2/x", "hunter2 x"])
def test_no_error_shows_a_password(postgres_server, password):
    url = postgres_server.url.replace(postgres_server.password, password)
    with pytest.raises(LatentscanError) as failure:
        check(connect(url))
    assert "hunter2" not in "".join(traceback.format_exception(failure.value))


def test_behind_a_pooler_no_setting_or_listen_is_left_for_the_next_client(pgbouncer, writer_for, monkeypatch):
    monkeypatch.setattr("latentscan.store.listener.LONGEST_WAIT_SECONDS", 3600)
    engine = connect(pgbouncer.url)
    with Listener(engine) as listener:
        writer_for(engine).send("a", "text")
        listener.wait(3600)
    engine.dispose()
    left = "SELECT current_setting('statement_timeout'), (SELECT count(*) FROM pg_listening_channels())"
    assert execute(pgbouncer.url, left) == [("0", 0)]


def test_a_write_commits_durably_and_sees_the_turn_before_it_whatever_the_session_says(engine):
    with engine.begin() as connection:
        connection.exec_driver_sql("SET LOCAL synchronous_commit = off")
        lock(connection)
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"
    stale = engine.connect().execution_options(isolation_level="REPEATABLE READ")
    with stale, pytest.raises(StoreUnavailable, match="read committed"):
        lock(stale)


def test_a_read_only_database_is_found_without_writing(engine, database_url):
    check_writable(engine)
    read_only = connect(f"{database_url}?options=-cdefault_transaction_read_only%3Don")
    with pytest.raises(StoreUnavailable, match="read-only"):
        check_writable(read_only)
    read_only.dispose()

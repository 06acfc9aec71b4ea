"""A reader of the change feed after Postgres is restored from a backup."""

import subprocess

import pytest

from latentscan.local.programs import postgres_folder
from latentscan.store.errors import FeedRestarted
from latentscan.store.feed import changes, head


def run(program, *arguments):
    subprocess.run([postgres_folder() / program, *arguments], check=True)


def test_after_a_restore_no_number_is_reused_and_a_reader_who_is_ahead_is_told(store, engine, database_url, tmp_path):
    store.send("kept", "text")
    behind = head(engine)
    run("pg_dump", "--format=custom", f"--file={tmp_path / 'backup'}", database_url)
    store.send("lost", "text")
    ahead = head(engine)
    run("pg_restore", "--clean", f"--dbname={database_url}", tmp_path / "backup")

    with pytest.raises(FeedRestarted, match="Start over"):
        changes(engine, ahead)
    for id in ("new", "newer"):
        store.send(id, "text")
    with pytest.raises(FeedRestarted):
        changes(engine, ahead)
    assert [(each.id, each.change > ahead) for each in changes(engine, behind)] == [("new", True), ("newer", True)]
    assert head(engine) < 2**53


def test_a_restart_of_postgres_disturbs_no_reader(store, engine, postgres_server):
    store.send("a", "text")
    position = head(engine)
    postgres_server.restart()
    store.send("b", "text")
    assert [each.id for each in changes(engine, position)] == ["b"]

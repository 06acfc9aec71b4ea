import re
from pathlib import Path

import pytest

from latentscan import Client, LatentscanError
from latentscan.settings import Settings


def test_arguments_override_the_environment_unless_they_are_none(monkeypatch):
    monkeypatch.setenv("LATENTSCAN_BATCH_BYTES", "7")
    monkeypatch.setenv("LATENTSCAN_KEEP_TEXT", "false")
    settings = Settings(batch_bytes=None, keep_text=True)
    assert (settings.batch_bytes, settings.keep_text) == (7, True)


def test_a_bad_value_is_refused_by_the_name_of_its_variable(monkeypatch):
    monkeypatch.setenv("LATENTSCAN_RETENTION_DAYS", "-1")
    with pytest.raises(LatentscanError, match="LATENTSCAN_RETENTION_DAYS: Input should be greater than 0"):
        Settings()


def test_a_missing_url_says_what_to_set():
    with pytest.raises(LatentscanError, match="LATENTSCAN_REDIS_URL is not set"):
        Client().enqueue("text")


@pytest.mark.parametrize(
    "password", ["hunter/2", "hunter#2", "hunter?2", "2@hunter", "1/hunter", "1?a=hunter", "[hunter]"]
)
@pytest.mark.parametrize(("name", "scheme"), [("redis_url", "redis"), ("database_url", "postgresql")])
def test_a_password_that_would_be_read_as_an_address_is_refused_unprinted(name, scheme, password):
    with pytest.raises(LatentscanError, match="percent-encode") as refusal:
        Settings(**{name: f"{scheme}://user:{password}@127.0.0.1:1/0"})
    assert "hunter" not in str(refusal.value)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:p%40ss@db.example:5432/scan?sslmode=verify-full",
        "postgresql://user@one.example:5432,two.example:5432/scan?target_session_attrs=read-write",
        "postgresql:///scan?host=/var/run/postgresql&user=me@corp",
        "postgres://[::1]:5432/scan",
    ],
)
def test_the_urls_that_libpq_takes_are_accepted_and_stay_out_of_repr(url):
    settings = Settings(database_url=url)
    assert settings.database_url == url
    assert "postgres" not in repr(settings)


def test_the_docs_list_every_setting():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    assert set(re.findall(r"^\| `LATENTSCAN_(\w+)`", page, re.MULTILINE)) >= {
        name.upper() for name in Settings.model_fields
    }

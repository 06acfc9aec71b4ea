"""Fixtures on real servers. Imports stay inside them, because the detector's tests also run without the service."""

import os
import uuid
from contextlib import ExitStack, suppress

import pytest

with suppress(ImportError):
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
    )
    settings.load_profile("seeded")

# Commits still survive kill -9; only a power cut would lose them.
QUICK_POSTGRES = {"fsync": "off"}


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """No test sees the developer's own services or AWS credentials."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("LATENTSCAN_", "AWS_", "CELERY_"))]:
            patch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "LATENTSCAN_CACHE_DIR": str(tmp_path_factory.mktemp("cache")),
            "OMP_NUM_THREADS": "1",
            "COLUMNS": "160",
        }.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    from latentscan.local.redis import Redis

    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def shared_postgres(tmp_path_factory):
    from latentscan.local.postgres import Postgres

    with Postgres(tmp_path_factory.mktemp("postgres"), QUICK_POSTGRES) as server:
        yield server


@pytest.fixture(scope="session")
def migrated_template(shared_postgres):
    from services import execute, run_cli

    execute(shared_postgres.url, "CREATE DATABASE migrated")
    run_cli("db", "upgrade", env={"LATENTSCAN_DATABASE_URL": shared_postgres.url_of("migrated")}, expect=0)
    return "migrated"


@pytest.fixture
def redis_server(shared_redis):
    """A test may kill, restart or pause it; it is running again for the next."""
    from services import revive

    yield shared_redis
    revive(shared_redis)


@pytest.fixture
def postgres_server(shared_postgres):
    """A test may kill, restart or pause it; it is running again for the next."""
    from services import revive

    yield shared_postgres
    revive(shared_postgres)


@pytest.fixture
def redis_url(redis_server, monkeypatch):
    """An empty Redis, also set as LATENTSCAN_REDIS_URL."""
    import redis

    with redis.Redis.from_url(redis_server.url) as client:
        client.flushall()
    monkeypatch.setenv("LATENTSCAN_REDIS_URL", redis_server.url)
    return redis_server.url


@pytest.fixture
def use_new_database(postgres_server, monkeypatch):
    from services import execute, revive

    name = f"test_{uuid.uuid4().hex}"

    def create(template):
        execute(postgres_server.url, f"CREATE DATABASE {name} TEMPLATE {template}")
        monkeypatch.setenv("LATENTSCAN_DATABASE_URL", postgres_server.url_of(name))
        return postgres_server.url_of(name)

    yield create
    revive(postgres_server)
    execute(postgres_server.url, f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture
def empty_database_url(use_new_database):
    """A new database with no schema, also set as LATENTSCAN_DATABASE_URL."""
    return use_new_database("template0")


@pytest.fixture
def database_url(use_new_database, migrated_template):
    """A new, migrated database, also set as LATENTSCAN_DATABASE_URL."""
    return use_new_database(migrated_template)


@pytest.fixture
def pgbouncer(database_url, tmp_path):
    """A real PgBouncer in transaction mode. Its `url` leads to the database of `database_url`."""
    from services import PgBouncer

    if PgBouncer.program is None:
        pytest.skip("PgBouncer is not installed")
    with PgBouncer(tmp_path / "pgbouncer", database_url) as server:
        yield server


@pytest.fixture(scope="session")
def shared_s3(tmp_path_factory):
    from services import S3

    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3_server(shared_s3, monkeypatch):
    """moto's server, set as AWS_ENDPOINT_URL. A test may pause it, or kill it, which loses its objects."""
    from services import revive

    monkeypatch.setenv("AWS_ENDPOINT_URL", shared_s3.url)
    yield shared_s3
    revive(shared_s3)


@pytest.fixture
def s3_bucket(s3_server):
    """The name of a new, empty bucket."""
    import boto3

    name = f"test-{uuid.uuid4().hex}"
    boto3.Session().client("s3").create_bucket(Bucket=name)
    return name


@pytest.fixture
def cli():
    """`cli(*arguments, input=, env=, cwd=, expect=)` runs the installed command in a new process."""
    from services import run_cli

    return run_cli


@pytest.fixture
def start_worker(redis_url, database_url, tmp_path_factory):
    """`start_worker(*options, env=, command=)` starts `latentscan worker` and returns its Process at once."""
    from latentscan.local.process import Process
    from services import LATENTSCAN

    with ExitStack() as cleanup:

        def start(*options, env=None, command=(LATENTSCAN, "worker")):
            log = tmp_path_factory.mktemp("worker") / "worker.log"
            worker = Process([*command, *options], log=log, env=os.environ | (env or {}))
            cleanup.callback(lambda: print(f"--- {log}\n{worker.output()}"))  # pytest shows it if the test fails
            cleanup.callback(worker.kill)
            return worker

        yield start


@pytest.fixture
def workers(tmp_path, start_worker):
    """`workers.start(*options, **settings)` starts a real worker on the scorer in stand_in.py."""
    from services import Workers

    return Workers(tmp_path, start_worker)


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Every `Scanner`, command and worker of this test gets the scorer in stand_in.py. Needs no server."""
    from stand_in import Controls

    controls = Controls(tmp_path)
    for name, value in controls.environment().items():
        monkeypatch.setenv(name, value)
    return controls


@pytest.fixture
def client(redis_url, database_url):
    from latentscan import Client

    with Client() as client:
        yield client


@pytest.fixture
def queue(redis_url):
    from latentscan.queue import Queue
    from latentscan.settings import Settings

    queue = Queue(Settings())
    yield queue
    queue.redis.close()

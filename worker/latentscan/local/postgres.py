"""A private Postgres, also for root, as whom Postgres refuses to run."""

import os
import pwd
import shutil
import signal
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

import psycopg

from latentscan.errors import LatentscanError
from latentscan.local import programs
from latentscan.local.process import Process
from latentscan.local.server import HOST, Server, failure, write_private

USER = DATABASE = "latentscan"
OWN_DESCRIPTORS = Path("/proc/self/fd")


class Postgres(Server):
    name = "Postgres"

    @property
    def url(self) -> str:
        return self.url_of(DATABASE)

    def url_of(self, database: str) -> str:
        return f"postgresql://{USER}:{self.password}@{HOST}:{self.port}/{database}"

    def _launch(self, data_descriptor: int) -> Process:
        data = self._data
        options: dict[str, Any] = {
            "log": self._log,
            "stop_signal": signal.SIGINT,  # SIGTERM would wait for every client to leave
            "pass_fds": [data_descriptor],
            "cwd": "/",
            "env": {"PATH": os.defpath, "LC_ALL": "C"},  # none of the user's PG* settings
        }
        if os.geteuid() == 0:
            account = _unprivileged_account()
            options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            os.chown(self._data, account.pw_uid, account.pw_gid)
            # The account may not enter the folders above, such as /root, so it goes in by the open descriptor.
            data = OWN_DESCRIPTORS / str(data_descriptor)
            _require_open_to_all(programs.postgres_folder())

        version_file = self._data / "cluster" / "PG_VERSION"
        if not version_file.exists():
            self._create_cluster(data, options)
        program = programs.postgres_folder(version_file.read_text().strip()) / "postgres"
        settings = {"listen_addresses": HOST, "port": self.port, "unix_socket_directories": ""} | self.settings
        flags = [f"--{name}={value}" for name, value in settings.items()]
        return Process([program, "-D", data / "cluster", *flags], **options)

    def _create_cluster(self, data: Path, options: dict[str, Any]) -> None:
        """Build the cluster under another name, so that an interrupted attempt is never taken for a finished one."""
        draft, password_file = self._data / "draft", self._data / "password"
        shutil.rmtree(draft, ignore_errors=True)
        write_private(password_file, self.password)
        os.chown(password_file, self._data.stat().st_uid, -1)
        flags = [f"--username={USER}", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        if self.settings.get("fsync") == "off":
            flags.append("--no-sync")
        program = programs.postgres_folder() / "initdb"
        initdb = Process([program, "-D", data / draft.name, "--pwfile", data / password_file.name, *flags], **options)
        if initdb.wait() != 0:
            raise failure("Postgres could not create its data folder", initdb)
        password_file.unlink()
        draft.rename(self._data / "cluster")

    def _answers(self) -> bool:
        try:
            with psycopg.connect(self.url_of("postgres"), autocommit=True, connect_timeout=2) as connection:
                if not connection.execute("SELECT 1 FROM pg_database WHERE datname = %s", [DATABASE]).fetchone():
                    connection.execute(f"CREATE DATABASE {DATABASE}")
        except psycopg.OperationalError:
            return False
        return True


def _require_open_to_all(folder: Path) -> None:
    if not all(each.stat().st_mode & stat.S_IXOTH for each in (folder, *folder.parents)):
        raise LatentscanError(
            f"Postgres does not run as root, and other users cannot reach its programs in {folder}. "
            "Install it in a folder that they can enter, or run as an ordinary user."
        )


def _unprivileged_account() -> pwd.struct_passwd:
    if not OWN_DESCRIPTORS.is_dir():
        raise LatentscanError("Postgres does not run as root. On this system, run as an ordinary user.")
    with suppress(KeyError):
        return pwd.getpwnam("postgres")
    return pwd.getpwnam("nobody")

"""What the private servers share: a closed folder, a loopback port, a password and a life cycle."""

import fcntl
import json
import os
import random
import secrets
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar, Self

from latentscan.errors import LatentscanError
from latentscan.local.process import Process

HOST = "127.0.0.1"
# Below the range that outgoing connections draw from, so that none takes the port while its server restarts.
PORTS = range(20_000, 32_000)
START_SECONDS = 120  # replaying a long log after a crash takes a while


class Server(ABC):
    """A server that only its owner can reach. Its data, port and password stay in `folder` across restarts."""

    name: ClassVar[str]
    process: Process

    def __init__(self, folder: Path, settings: Mapping[str, str] | None = None) -> None:
        """`settings` override the server's own configuration options."""
        self.folder = private_folder(folder)
        self.settings = dict(settings or {})
        self._data = self.folder / "data"
        self._log = self.folder / "server.log"
        self._access_file = self.folder / "access.json"
        access = json.loads(self._access_file.read_text()) if self._access_file.exists() else {}
        self.port: int = access.get("port") or free_port()
        self.password: str = access.get("password") or secrets.token_hex(24)

    @property
    @abstractmethod
    def url(self) -> str: ...

    @abstractmethod
    def _launch(self, data_descriptor: int) -> Process:
        """Start the program, which must inherit the descriptor: it holds the lock on the data."""

    @abstractmethod
    def _answers(self) -> bool: ...

    def start(self) -> None:
        """Start the server and return once it answers."""
        self._data.mkdir(mode=0o700, exist_ok=True)
        descriptor = os.open(self._data, os.O_RDONLY)
        try:
            # An earlier server's processes may still be on their way out.
            self._wait_until(lambda: try_lock(descriptor), f"another {self.name} is using {self.folder}")
            if not is_free(self.port):
                self.port = free_port()
            write_private(self._access_file, json.dumps({"port": self.port, "password": self.password}))
            self.process = self._launch(descriptor)
        finally:
            os.close(descriptor)
        try:
            self._wait_until(self._has_started, f"it does not answer; see {self._log}")
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self.process.stop()

    def kill(self) -> None:
        self.process.kill()

    def restart(self) -> None:
        """kill -9 the server if it runs, and start it again."""
        self.kill()
        self.start()

    def pause(self) -> None:
        self.process.pause()

    def resume(self) -> None:
        self.process.resume()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _has_started(self) -> bool:
        if not self.process.running:
            raise failure(f"{self.name} did not start", self.process)
        return self._answers()

    def _wait_until(self, condition: Callable[[], bool], obstacle: str) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise LatentscanError(f"{self.name} did not start: {obstacle}")
            time.sleep(0.02)


def failure(what: str, process: Process) -> LatentscanError:
    last_lines = "\n".join(process.output().splitlines()[-10:])
    return LatentscanError(f"{what}. The end of {process.log}:\n{last_lines}" if last_lines else f"{what}.")


def private_folder(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_uid != os.geteuid():
        raise LatentscanError(f"{folder} belongs to another user. Run as that user, or choose another folder.")
    folder.chmod(0o700)
    return folder.absolute()


def write_private(path: Path, text: str) -> None:
    """Write a file that only its owner can read, whole or not at all."""
    draft = path.with_suffix(".new")
    draft.touch(mode=0o600)
    with draft.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def free_port() -> int:
    # The system's generator, since seeded programs would all choose the same port.
    return next(port for port in random.SystemRandom().sample(PORTS, 100) if is_free(port))


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True

"""A private `latentscan serve`, and a key for its owner."""

import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import httpx

from latentscan.errors import LatentscanError
from latentscan.local.process import LATENTSCAN, Process
from latentscan.local.server import HOST, Server, is_free, write_private
from latentscan.store import keys
from latentscan.store.database import connect


class Api(Server):
    name = "The HTTP API"

    def __init__(self, folder: Path, settings: Mapping[str, str], port: int | None = None) -> None:
        """`settings` are environment variables."""
        super().__init__(folder, settings)
        if port is not None:
            if not is_free(port):
                raise LatentscanError(f"port {port} is not free. Choose another, or leave out --port.")
            self.port = port

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def admin_key(self, database_url: str) -> str:
        """A key with every right. It is the same on each run, until it is revoked."""
        file = self.folder / "key"
        engine = connect(database_url)
        try:
            with suppress(FileNotFoundError, keys.InvalidKey):
                with suppress(keys.RateLimited):
                    keys.authenticate(engine, file.read_text())
                return file.read_text()
            write_private(file, keys.create(engine, f"local-{secrets.token_hex(3)}", None, keys.RIGHTS))
            return file.read_text()
        finally:
            engine.dispose()

    def _launch(self, data_descriptor: int) -> Process:
        command = [*LATENTSCAN, "serve", "--host", HOST, "--port", str(self.port)]
        return Process(command, log=self._log, env=os.environ | self.settings, pass_fds=[data_descriptor])

    def _answers(self) -> bool:
        try:
            return httpx.get(f"{self.url}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

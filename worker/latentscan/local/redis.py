"""A private Redis that keeps every entry it has accepted."""

import redis

from latentscan.local import programs
from latentscan.local.process import Process
from latentscan.local.server import HOST, Server, write_private

DURABLE = {"appendonly": "yes", "appendfsync": "always", "save": '""', "maxmemory-policy": "noeviction"}


class Redis(Server):
    name = "Redis"

    @property
    def url(self) -> str:
        return f"redis://:{self.password}@{HOST}:{self.port}/0"

    def _launch(self, data_descriptor: int) -> Process:
        options = {"bind": HOST, "port": self.port, "requirepass": self.password} | DURABLE | self.settings
        # In a file, because other users can read a command line.
        configuration = self.folder / "redis.conf"
        write_private(configuration, "".join(f"{name} {value}\n" for name, value in options.items()))
        return Process(
            [programs.redis_server(), configuration], log=self._log, cwd=self._data, pass_fds=[data_descriptor]
        )

    def _answers(self) -> bool:
        try:
            with redis.Redis.from_url(self.url, socket_timeout=2) as client:
                return bool(client.ping())
        except (redis.ConnectionError, redis.TimeoutError):
            return False

"""From LATENTSCAN_REDIS_URL to connections that any number of threads share and that follow a failover."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import Sentinel, SentinelConnectionPool

from latentscan.errors import LatentscanError
from latentscan.settings import Settings

MAX_CONNECTIONS = 64  # further threads wait their turn
SENTINEL_PORT = 26379


@dataclass(frozen=True)
class Address:
    options: dict[str, Any]  # redis-py's, for the server that holds the queue
    tls: bool
    sentinels: list[tuple[str, int]]
    master_name: str
    sentinel_options: dict[str, Any]

    @classmethod
    def of(cls, settings: Settings) -> "Address":
        """Reads redis-py's URLs, and `redis+sentinel://[USER:PASSWORD@]HOST:PORT,HOST:PORT/NAME[/DB]`."""
        url, sentinels, master_name = settings.required("redis_url"), [], ""
        parts = urlsplit(url)
        if parts.scheme.endswith("+sentinel"):
            login, at, hosts = parts.netloc.rpartition("@")
            for host in (urlsplit(f"//{each}") for each in hosts.split(",")):
                sentinels.append((host.hostname or "localhost", host.port or SENTINEL_PORT))
            master_name, _, database = parts.path.strip("/").partition("/")
            if not master_name:
                raise LatentscanError("LATENTSCAN_REDIS_URL must name the master: redis+sentinel://HOST:PORT/NAME")
            url = f"{parts.scheme.removesuffix('+sentinel')}://{login}{at}/{database}?{parts.query}"
        timeouts = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), settings.redis_timeout_seconds)
        options: dict[str, Any] = timeouts | redis.connection.parse_url(url)  # type: ignore[no-untyped-call]
        tls = url.startswith("rediss:")
        sentinel_options = {name: value for name, value in options.items() if name.startswith(("socket_", "ssl_"))}
        if sentinels:
            options.pop("connection_class", None)
            sentinel_options |= {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
            sentinel_options |= {"ssl": tls, "retry": Retry(NoBackoff(), 0)}  # a dead one must not delay the next
        return cls(options, tls, sentinels, unquote(master_name), sentinel_options)

    def __repr__(self) -> str:
        """Without the login."""
        if self.sentinels:
            return f"{','.join(f'{host}:{port}' for host, port in self.sentinels)}/{self.master_name}"
        return self.options.get("path") or f"{self.options.get('host', 'localhost')}:{self.options.get('port', 6379)}"

    def without_passwords(self, message: str) -> str:
        """A server that does not know a command repeats its arguments."""
        for password in filter(None, (self.options.get("password"), self.sentinel_options.get("password"))):
            message = message.replace(password, "***")
        return message


class SentinelPool(SentinelConnectionPool, redis.BlockingConnectionPool):
    def is_replaced(self, connection: Any) -> bool:
        """Whether a sentinel is replacing, or has replaced, the master at the other end of the connection."""
        for sentinel in self.sentinel_manager.sentinels:
            with suppress(redis.RedisError):
                master = sentinel.sentinel_master(self.service_name)
                moved = (master["ip"], master["port"]) != (connection.host, connection.port)
                if moved or "failover_in_progress" in master["flags"]:
                    return True
        return False


def connect(address: Address) -> redis.Redis:
    """Opens no socket yet."""
    options = {
        "max_connections": MAX_CONNECTIONS,
        "timeout": 3 * address.options["socket_timeout"],  # for a free connection
        # A demoted server answers READONLY. The retry connects afresh, and so reaches the one that has the name now.
        "retry": Retry(NoBackoff(), 1, supported_errors=(redis.ReadOnlyError, redis.ConnectionError)),
    } | address.options
    pool: redis.ConnectionPool
    if address.sentinels:
        sentinel = Sentinel(address.sentinels, sentinel_kwargs=address.sentinel_options)
        pool = SentinelPool(address.master_name, sentinel, ssl=address.tls, **options)  # type: ignore[no-untyped-call]
    else:
        pool = redis.BlockingConnectionPool(**options)  # type: ignore[no-untyped-call]
    pool.connection_class(**pool.connection_kwargs)  # checks the URL's options
    return redis.Redis.from_pool(pool)

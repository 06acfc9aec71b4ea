"""How the workers' Celery reaches the queue's Redis. This imports no Celery."""

import ssl
from typing import Any
from urllib.parse import quote

from latentscan.queue.connection import Address
from latentscan.queue.keys import KEY_PREFIX, TASK_QUEUE
from latentscan.settings import Settings

DRAIN_TASK = "latentscan.drain"  # producers of release 0.3.0 call it by this name


def celery_settings(settings: Settings) -> dict[str, Any]:
    """The broker as redis-py reads its URL. Kombu spells sockets another way, and would not check certificates."""
    address = Address.of(settings)
    options = address.options
    user, password = (quote(options.get(part, ""), safe="") for part in ("username", "password"))
    login, database = f"{user}:{password}@" if user or password else "", options.get("db", 0)
    transport: dict[str, Any] = {
        "global_keyprefix": KEY_PREFIX,
        "ack_emulation": False,  # a message is only a hint: the work itself waits in the streams
        "priority_steps": [0],
        "socket_timeout": options["socket_timeout"],
        "socket_connect_timeout": options["socket_connect_timeout"],
        "health_check_interval": 10,
    }
    if address.sentinels:
        url = ";".join(f"sentinel://{login}{_joined(*sentinel)}/{database}" for sentinel in address.sentinels)
        transport |= {"master_name": address.master_name, "sentinel_kwargs": address.sentinel_options}
    elif "path" in options:
        url = f"redis+socket://{login}{options['path']}?virtual_host={database}"
    else:
        url = f"redis://{login}{_joined(options.get('host', 'localhost'), options.get('port', 6379))}/{database}"
    tls = {"ssl_cert_reqs": ssl.CERT_REQUIRED} | {name: options[name] for name in options if name.startswith("ssl_")}
    return {
        # Not `broker_url`, which a CELERY_BROKER_URL meant for another application would override.
        "broker_read_url": url,
        "broker_write_url": url,
        "broker_use_ssl": tls if address.tls else False,
        "broker_transport_options": transport,
        "task_default_queue": TASK_QUEUE,
    }


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

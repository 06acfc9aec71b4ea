"""Whether a Redis keeps what it has accepted. Read from INFO, as hosted servers hide CONFIG."""

from typing import Any

from latentscan.errors import QueueUnavailable


class UnsafeQueue(QueueUnavailable):
    """Redis is set up in a way that can lose accepted documents."""


def is_replicated(info: dict[str, Any]) -> bool:
    return bool(info.get("connected_slaves")) or info.get("role") == "slave"


def has_online_replica(info: dict[str, Any]) -> bool:
    """One that is still copying the data can confirm no write."""
    return any(isinstance(value, dict) and value.get("state") == "online" for value in info.values())


def risks_of(info: dict[str, Any]) -> list[str]:
    risks = []
    if not info.get("aof_enabled") and not is_replicated(info):
        risks.append(
            "Redis has neither AOF persistence nor a replica, so a crash loses queued documents. "
            "Run `redis-cli CONFIG SET appendonly yes`, then `redis-cli CONFIG REWRITE`."
        )
    # The volatile policies evict only keys that expire, and the queue's keys do not.
    if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
        risks.append(
            f"Redis evicts any key when it is full ({policy}), which can lose documents. "
            "Run `redis-cli CONFIG SET maxmemory-policy noeviction`, then `redis-cli CONFIG REWRITE`."
        )
    return risks

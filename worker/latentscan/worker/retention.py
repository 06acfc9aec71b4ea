"""Deletes the texts that are older than LATENTSCAN_RETENTION_DAYS."""

import time
from datetime import timedelta

from sqlalchemy import Engine

from latentscan.store.retention import expire_texts
from latentscan.worker.context import Context

RETENTION = "latentscan.retention"
PERIOD_SECONDS = 60
TEXTS_PER_DELETE = 1000


class Retention:
    area = "retention"

    def __init__(self, context: Context, engine: Engine, age: timedelta) -> None:
        self.tasks = {RETENTION: self.expire}
        self._context, self._engine, self._age = context, engine, age
        self._due_at = 0.0

    def due(self) -> str | None:
        if time.monotonic() >= self._due_at:
            return RETENTION
        self._context.stopping.wait(1)
        return None

    def expire(self) -> None:
        while expire_texts(self._engine, self._age, TEXTS_PER_DELETE) == TEXTS_PER_DELETE:
            if self._context.stopping.is_set():
                return
        self._due_at = time.monotonic() + PERIOD_SECONDS

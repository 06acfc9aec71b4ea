"""Paging by position: the next page begins after the last row of this one, whatever was written meanwhile."""

import base64
import json
import math
import re
from datetime import datetime
from typing import Any, NamedTuple, Self

from sqlalchemy import ColumnElement, FromClause, Label, Select, Text, cast, func

from latentscan.store.errors import BadCursor


class Position(NamedTuple):
    value: datetime | float  # of the column that orders the listing
    tie_break: str

    @property
    def cursor(self) -> str:
        value = self.value.isoformat() if isinstance(self.value, datetime) else self.value
        return base64.urlsafe_b64encode(json.dumps([value, self.tie_break]).encode()).decode().rstrip("=")

    @classmethod
    def parse(cls, cursor: str, by_score: bool) -> Self:
        try:
            value, tie = json.loads(base64.urlsafe_b64decode(cursor + "=="))
            if re.fullmatch("[0-9a-f]+", tie) and (not by_score or math.isfinite(value)):
                return cls(float(value) if by_score else datetime.fromisoformat(value), tie)
        except (ValueError, TypeError, OverflowError, RecursionError):
            pass
        raise BadCursor("This cursor is not from this listing. Pass that of the page before, with the same filters.")


def tie_break(rows: FromClause) -> Label[str]:
    """Orders rows of one time or score: the later sent first, then by a hash, as ids are too long for a cursor."""
    key = func.json_build_array(rows.c.namespace, rows.c.id, rows.c.content_hash, rows.c.file_key)
    digest = func.left(func.encode(func.sha256(func.convert_to(cast(key, Text), "UTF8")), "hex"), 16)
    return func.concat(func.lpad(func.to_hex(rows.c.sequence), 16, "0"), digest).collate("C").label("tie_break")


def in_order(query: Select[Any], value: ColumnElement[Any], after: Position | None, limit: int | None) -> Select[Any]:
    """Highest first. `query` must select `tie_break`."""
    tie = query.selected_columns.tie_break
    if after is not None:
        query = query.where(value <= after.value, (value < after.value) | (tie < after.tie_break))
    return query.order_by(value.desc(), tie.desc()).limit(limit)

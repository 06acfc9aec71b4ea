"""Add kinds of document, files, policies, approved passages, and a change feed that survives a restore."""

from pathlib import Path

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for part in ("tables", "views", "judging", "writing", "data"):
        script = Path(__file__).with_name(f"{revision}_{part}.sql").read_text(encoding="utf-8")
        op.get_bind().exec_driver_sql(script)

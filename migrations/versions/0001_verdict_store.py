"""Create the verdict store."""

from pathlib import Path

from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    for part in ("tables", "views", "functions"):
        script = Path(__file__).with_name(f"{revision}_{part}.sql").read_text(encoding="utf-8")
        op.get_bind().exec_driver_sql(script)

"""Alembic's entry point. `latentscan db upgrade` supplies the connection and owns the transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table_schema="latentscan")
context.run_migrations()

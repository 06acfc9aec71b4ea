import typer

db = typer.Typer(help="Manage the database.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(db, name="db")


@db.command()
def upgrade() -> None:
    """Create the tables, or bring them up to this release. Safe to repeat."""
    from latentscan.store import migrate

    typer.echo("Upgraded the schema." if migrate.upgrade() else "The schema is up to date.")

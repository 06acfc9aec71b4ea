"""Bundle versions: the registry that holds them, and how workers and Postgres follow it."""

"""Private Redis and Postgres servers and a worker on this machine, for trials, development and tests."""

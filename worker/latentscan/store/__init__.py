"""The verdict store in Postgres. The rules that plain SQL shares are the views and functions in migrations/."""

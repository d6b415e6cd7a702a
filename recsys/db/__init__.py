"""The only place that knows SQL. Postgres and SQLite differ only in here."""

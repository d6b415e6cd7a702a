"""Our own tables, behind the verbs of `Transaction`. Postgres and SQLite differ only in here."""

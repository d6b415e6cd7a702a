"""An application's SQLite tables."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from recsys.db.database import Database
from recsys.errors import BadSettings, RecsysError
from recsys.mirroring.source import Link, Mark, Relation, Source, quoted

if TYPE_CHECKING:
    import pyarrow as pa

ROWS_AT_ONCE = 1 << 13
# A key that names no column refers to the primary key.
LINKS = """
    SELECT "from", lower("table"),
           ifnull("to", (SELECT name FROM pragma_table_info("table") WHERE pk))
    FROM pragma_foreign_key_list(?)
    GROUP BY id HAVING count(*) = 1
    ORDER BY id DESC
"""


class SqliteSource(Source):
    literal_function = "quote"

    def __init__(self, db: Database, connection: sa.Connection) -> None:
        super().__init__(db, connection)
        self.driver.execute("PRAGMA query_only = ON")

    def sample(self, relation: Relation, rows: int) -> dict[str, list[str]]:
        """A column that is not mirrored may hold anything."""
        self.driver.text_factory = lambda text: text.decode(errors="replace")
        try:
            return super().sample(relation, rows)
        finally:
            self.driver.text_factory = str

    def name_of(self, table: Relation) -> str:
        name = table.sql[1:-1].replace('""', '"')
        return str(self.driver.execute("SELECT lower(?)", [name]).fetchone()[0])

    def links(self, table: str) -> list[Link]:
        return [Link(*row) for row in self.driver.execute(LINKS, [table]) if all(row)]

    def _find(self, table: str) -> str | None:
        name = table[1:-1].replace('""', '"') if table[0] == table[-1] == '"' else table
        found = self.driver.execute("SELECT 1 FROM pragma_table_info(?)", [name]).fetchall()
        return quoted(name) if found else None

    def _columns(self, query: str) -> list[tuple[str, str]]:
        return [(column[0], "") for column in self.driver.execute(query).description]

    def _read(self, relation: Relation, columns: Mapping[str, str]) -> "pa.Table":
        from recsys.mirroring.sqlite_rows import as_table

        cursor = self.driver.execute(relation.select(", ".join(map(quoted, columns.values()))))
        return as_table(cursor, list(columns))

    def _digest(self, relation: Relation, columns: Sequence[str]) -> str:
        row, digest = " || ',' || ".join(f"quote({name})" for name in columns), hashlib.sha256()
        cursor = self.driver.execute(relation.select(f"CAST({row} AS blob)"))
        while rows := cursor.fetchmany(ROWS_AT_ONCE):
            digest.update(b";".join([text for (text,) in rows]))
        return digest.hexdigest()

    def _as_text(self, column: str) -> str:
        return f"iif(typeof({column}) = 'blob', hex({column}), CAST({column} AS text))"

    def _literal(self, value: Mark) -> str:
        return str(self.driver.execute("SELECT quote(?)", [value]).fetchone()[0])

    def _fault(self, error: Any) -> tuple[type[RecsysError], str] | None:
        in_the_query = getattr(error, "sqlite_errorname", "SQLITE_ERROR") == "SQLITE_ERROR"
        return (BadSettings, "Correct it under [source].") if in_the_query else None

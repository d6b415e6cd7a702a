"""Reads an application's SQLite tables, in which any column may hold values of any type."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from recsys.db.database import Database
from recsys.errors import BadSettings, RecsysError
from recsys.mirroring.source import Mark, Relation, Source, quoted

ROWS_AT_ONCE = 1 << 13


class SqliteSource(Source):
    def __init__(self, db: Database, connection: sa.Connection) -> None:
        super().__init__(db, connection)
        self.driver.execute("PRAGMA query_only = ON")

    def _find(self, table: str) -> str | None:
        name = table[1:-1].replace('""', '"') if table[0] == table[-1] == '"' else table
        found = self.driver.execute("SELECT 1 FROM pragma_table_info(?)", [name]).fetchall()
        return quoted(name) if found else None

    def _columns(self, query: str) -> list[tuple[str, str]]:
        return [(column[0], "") for column in self.driver.execute(query).description]

    def _read(self, relation: Relation, columns: Mapping[str, str]) -> pa.Table:
        cursor = self.driver.execute(relation.select(", ".join(map(quoted, columns.values()))))
        chunks: list[list[pa.Array]] = [[] for _ in columns]
        while rows := cursor.fetchmany(ROWS_AT_ONCE):
            for at, column in enumerate(chunks):
                column.append(_as_array([row[at] for row in rows]))
        return pa.table(list(map(_in_one_type, chunks)), list(columns))

    def _as_text(self, column: str) -> str:
        return f"iif(typeof({column}) = 'blob', hex({column}), CAST({column} AS text))"

    def _literal(self, value: Mark) -> str:
        return str(self.driver.execute("SELECT quote(?)", [value]).fetchone()[0])

    def _fault(self, error: Any) -> tuple[type[RecsysError], str] | None:
        in_the_query = getattr(error, "sqlite_errorname", "SQLITE_ERROR") == "SQLITE_ERROR"
        return (BadSettings, "Correct it under [source].") if in_the_query else None


def _as_array(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def _in_one_type(chunks: list[pa.Array]) -> pa.ChunkedArray:
    types = {chunk.type for chunk in chunks} - {pa.null()}
    if len(types) == 1:
        shared = types.pop()
    elif types == {pa.int64(), pa.float64()}:
        with suppress(pa.ArrowInvalid):  # an integer that no float holds
            return pa.chunked_array([chunk.cast(pa.float64()) for chunk in chunks])
        shared = pa.string()
    else:
        shared = pa.binary() if pa.binary() in types else pa.string()
    if types:
        chunks = [c if c.type == pa.binary() else c.cast(pa.string()) for c in chunks]
    return pa.chunked_array([chunk.cast(shared) for chunk in chunks], shared)

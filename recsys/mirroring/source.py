"""The application's own tables, only ever read, and all from one snapshot."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from recsys.db.database import Database
from recsys.errors import BadSettings, RecsysError
from recsys.settings.section import IdType
from recsys.settings.source import SourceTable

Mark = int | float | str  # a value of a column of times, as the source holds it


@dataclass(frozen=True)
class Relation:
    """A table, view or query, with its filter."""

    name: str  # for messages
    sql: str  # what follows FROM
    where: str
    types: dict[str, str]  # of each column, where the database declares them
    table: str | None  # its name, quoted

    @property
    def columns(self) -> list[str]:
        return list(self.types)

    def select(self, columns: str = "*") -> str:
        return f"SELECT {columns} FROM {self.sql} WHERE {self.where}"


class Source(ABC):
    def __init__(self, db: Database, connection: sa.Connection) -> None:
        self.db = db
        self.driver: Any = connection.connection.driver_connection

    def describe(self, given: SourceTable, key: str) -> Relation:
        """`key` is the setting that gave it. The line breaks end any comment in the user's SQL."""
        name = given.table or f"The query of {key}"
        with self._explaining(name):
            table = self._find(given.table) if given.table else None
            if given.table and not table:
                raise BadSettings(f"{self.db} has no table {given.table}. Check {key}.")
            sql = table or f"(\n{(given.query or '').strip().rstrip(';')}\n) AS given"
            relation = Relation(
                name, sql, f"(\n{given.where}\n)" if given.where else "true", {}, table
            )
            columns = self._columns(f"{relation.select()} LIMIT 0")
        if len(dict(columns)) < len(columns):
            raise BadSettings(f"{name} has two columns of one name. Rename one with AS.")
        return replace(relation, types=dict(columns))

    def read(self, relation: Relation, columns: Mapping[str, str]) -> pa.Table:
        """The column that is named for each role. Ids may come dictionary-encoded."""
        with self._explaining(relation.name):
            return self._read(relation, columns)

    def sample(self, relation: Relation, rows: int) -> dict[str, list[str]]:
        """The first rows of every column, as text."""
        texts = (f"substr({self._as_text(quoted(name))}, 1, 300)" for name in relation.columns)
        with self._explaining(relation.name):
            found = self.driver.execute(
                f"{relation.select(', '.join(texts))} LIMIT {rows}"
            ).fetchall()
        return {
            name: [(row[at] or "").strip() for row in found]
            for at, name in enumerate(relation.columns)
        }

    def count_unfiltered(self, relation: Relation) -> int:
        with self._explaining(relation.name):
            return int(self.driver.execute(f"SELECT count(*) FROM {relation.sql}").fetchone()[0])

    def newest(self, relation: Relation, column: str, mark: Mark | None, overlap: int) -> Relation:
        """The rows past `mark`, and `overlap` rows before it. An index on `column` serves both."""
        rows, by = relation.select(), quoted(column)
        if mark is None:
            sql = f"{rows} AND {by} IS NOT NULL"
        else:
            at = self._literal(mark)
            again = f"{rows} AND {by} <= {at} ORDER BY {by} DESC LIMIT {overlap}"
            sql = f"SELECT * FROM ({again}) AS again UNION ALL {rows} AND {by} > {at}"
        ordered = f"({sql} ORDER BY {by}) AS newest"
        return replace(relation, sql=ordered, where="true", table=None)

    def id_type(self, relation: Relation, column: str) -> IdType | None:
        """The type that joins to this column with no cast, or None if only its values can tell."""
        return None

    @contextmanager
    def _explaining(self, name: str) -> Iterator[None]:
        try:
            yield
        except self.db.driver_error as error:
            if (fault := self._fault(error)) is None:
                raise
            detail = str(error).strip().partition("\n")[0].rstrip(".")
            raise fault[0](f"{name}: {detail}. {fault[1]}") from None

    def _as_text(self, column: str) -> str:
        return f"CAST({column} AS text)"

    @abstractmethod
    def _find(self, table: str) -> str | None:
        """The table's name, quoted."""

    @abstractmethod
    def _columns(self, query: str) -> list[tuple[str, str]]:
        """Names and types. It refuses anything but a single statement."""

    @abstractmethod
    def _read(self, relation: Relation, columns: Mapping[str, str]) -> pa.Table: ...

    @abstractmethod
    def _literal(self, value: Mark) -> str: ...

    @abstractmethod
    def _fault(self, error: Any) -> tuple[type[RecsysError], str] | None:
        """The kind and the remedy of an error that lies in the table or query."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

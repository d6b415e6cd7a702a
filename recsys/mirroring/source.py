"""The application's own tables, only ever read, and all from one snapshot."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from recsys.db.database import Database
from recsys.errors import BadSettings, RecsysError
from recsys.settings.section import IdType
from recsys.settings.source import SourceTable

if TYPE_CHECKING:
    import pyarrow as pa

Mark = int | float | str  # a value of a column of times, as the source holds it
# Rows that share one time are read all or none. More than these are taken for a bulk import.
MOST_AT_THE_MARK, MOST_BEFORE_IT = 1_000_000, 50_000


@dataclass(frozen=True)
class Relation:
    """A table, view or query, with its filter."""

    name: str  # for messages
    sql: str  # what follows FROM
    where: str
    types: dict[str, str]  # of each column, where the database declares them
    table: str | None  # its name, quoted, if all that `where` leaves of it is to be read
    withheld: Sequence[str] = ()  # further columns, which the role may not read

    @property
    def columns(self) -> list[str]:
        return list(self.types)

    def select(self, columns: str = "*") -> str:
        return f"SELECT {columns} FROM {self.sql} WHERE {self.where}"


@dataclass(frozen=True)
class Link:
    """A foreign key of one column."""

    column: str
    table: str  # as `Source.name_of` gives it
    key: str


class Source(ABC):
    literal_function: str  # which spells a value as SQL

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
            where = f"(\n{given.where}\n)" if given.where else "true"
            granted, withheld = self._grants(table) if table else ([], [])
            wanted = ", ".join(map(quoted, granted)) if granted and withheld else "*"
            columns = self._columns(f"SELECT {wanted} FROM {sql} WHERE {where} LIMIT 0")
        if len(dict(columns)) < len(columns):
            raise BadSettings(f"{name} has two columns of one name. Rename one with AS.")
        return Relation(name, sql, where, dict(columns), table, withheld)

    def read(self, relation: Relation, columns: Mapping[str, str]) -> "pa.Table":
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

    def count(self, relation: Relation) -> int:
        return int(self._column(relation, "count(*)")[0])

    def digest(self, relation: Relation, columns: Sequence[str]) -> str:
        """Changes when the rows do."""
        with self._explaining(relation.name):
            return self._digest(relation, list(map(quoted, columns)))

    def newest(self, relation: Relation, column: str, mark: Mark | None, overlap: int) -> Relation:
        """The rows past `mark`, and about `overlap` before it. An index on `column` serves both."""
        by, since = quoted(column), "IS NOT NULL"
        if mark is not None:
            at, skipped = self._literal(mark), max(overlap - 1, 0)
            rows = relation.select(f"{by} AS time")
            edge = f"({rows} AND {by} <= {at} ORDER BY 1 DESC LIMIT 2 OFFSET {skipped}) AS edge"
            if times := self._column(
                replace(relation, sql=edge, where="true"), f"{self.literal_function}(time)"
            ):
                since = f">= {times[0]}"
                if times[1:] == times[:1] and self._is_bulk(relation, by, times[0], at):
                    since = f"> {times[0]}"
        rows = relation.select(", ".join(map(quoted, relation.columns)))
        ordered = f"({rows} AND {by} {since} ORDER BY {by}) AS newest"
        return replace(relation, sql=ordered, where="true", table=None)

    def _is_bulk(self, relation: Relation, by: str, time: str, mark: str) -> bool:
        """Whether too many rows have this time to read them each minute. The time at the mark
        may be today's date, and so may yet get more."""
        is_mark = self._column(relation, f"{by} = {mark}", f"AND {by} = {time} LIMIT 1")[0]
        most = MOST_AT_THE_MARK if is_mark else MOST_BEFORE_IT
        return bool(self._column(relation, "1", f"AND {by} = {time} LIMIT 1 OFFSET {most}"))

    def _column(self, relation: Relation, value: str, rest: str = "") -> list[Any]:
        with self._explaining(relation.name):
            return [row[0] for row in self.driver.execute(f"{relation.select(value)} {rest}")]

    def check_snapshot(self) -> None:  # noqa: B027
        """Raises `Locked` if a table that was read may not have shown the snapshot's rows."""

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

    def _grants(self, table: str) -> tuple[list[str], list[str]]:
        """The columns that the role may read, and the others, where a database has such."""
        return [], []

    @abstractmethod
    def name_of(self, table: Relation) -> str:
        """The same however the settings spell it."""

    @abstractmethod
    def links(self, table: str) -> list[Link]:
        """`table` is as `name_of` gives it."""

    @abstractmethod
    def _digest(self, relation: Relation, columns: Sequence[str]) -> str: ...

    @abstractmethod
    def _find(self, table: str) -> str | None:
        """The table's name, quoted."""

    @abstractmethod
    def _columns(self, query: str) -> list[tuple[str, str]]:
        """Names and types. It refuses anything but a single statement."""

    @abstractmethod
    def _read(self, relation: Relation, columns: Mapping[str, str]) -> "pa.Table": ...

    @abstractmethod
    def _literal(self, value: Mark) -> str: ...

    @abstractmethod
    def _fault(self, error: Any) -> tuple[type[RecsysError], str] | None:
        """The kind and the remedy of an error that lies in the table or query."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

"""An application's Postgres tables."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import psycopg
import psycopg.sql
import sqlalchemy as sa

from recsys.db.database import Database, Locked
from recsys.errors import BadData, BadSettings, NotAllowed, RecsysError
from recsys.mirroring.source import Link, Mark, Relation, Source, quoted
from recsys.settings.section import IdType

if TYPE_CHECKING:
    import pyarrow as pa

ID_TYPES: dict[str, IdType] = {
    "int2": "integer",
    "int4": "integer",
    "int8": "bigint",
    "uuid": "uuid",
}
# The type that a column is read as. Any other is read as text.
READ_AS = {
    **dict.fromkeys(["int2", "int4", "int8"], "int8"),
    **dict.fromkeys(["float4", "float8", "numeric"], "float8"),
    **dict.fromkeys(["date", "timestamp"], "timestamp"),
    **{name: name for name in ["timestamptz", "bool", "uuid"]},
}
GRANTS = """
    SELECT attname, has_column_privilege(attrelid, attnum, 'SELECT')
    FROM pg_attribute
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum
"""
LINKS = """
    SELECT own.attname, confrelid::regclass::text, theirs.attname
    FROM pg_constraint
    JOIN pg_attribute AS own ON (own.attrelid, own.attnum) = (conrelid, conkey[1])
    JOIN pg_attribute AS theirs ON (theirs.attrelid, theirs.attnum) = (confrelid, confkey[1])
    WHERE conrelid = %s::regclass AND contype = 'f' AND cardinality(conkey) = 1
    ORDER BY own.attnum, pg_constraint.oid
"""
# The tables that this transaction has read, whose entry in its snapshot is no longer the true one.
REPLACED = """
    SELECT relation::regclass::text
    FROM pg_locks LEFT JOIN pg_class ON oid = relation
    WHERE pid = pg_backend_pid() AND relation >= 16384  -- past the system's own
      AND (oid IS NULL OR relkind IN ('r', 'm') AND (
          relfilenode <> pg_relation_filenode(oid)
          OR relname <> ALL (parse_ident(oid::regclass::text))
      ))
"""


class PostgresSource(Source):
    literal_function = "quote_literal"

    def __init__(self, db: Database, connection: sa.Connection) -> None:
        super().__init__(db, connection)
        self._prepare(self.driver)

    def id_type(self, relation: Relation, column: str) -> IdType | None:
        declared = relation.types[column]
        return ID_TYPES.get(declared, None if declared in READ_AS else "text")

    def check_snapshot(self) -> None:
        """A table that is truncated, rewritten or swapped after the snapshot was taken, and before
        it is first read, looks empty. No lock can be taken earlier, for a query or a view."""
        if replaced := self.driver.execute(REPLACED).fetchone():
            raise Locked(f"{replaced[0]} is truncated or replaced whenever it is read. Try later.")

    def name_of(self, table: Relation) -> str:
        return str(self.driver.execute("SELECT %s::regclass::text", [table.sql]).fetchone()[0])

    def links(self, table: str) -> list[Link]:
        return [Link(*row) for row in self.driver.execute(LINKS, [table])]

    def _grants(self, table: str) -> tuple[list[str], list[str]]:
        granted = dict(self.driver.execute(GRANTS, [table]).fetchall())
        return [c for c in granted if granted[c]], [c for c in granted if not granted[c]]

    def _digest(self, relation: Relation, columns: Sequence[str]) -> str:
        hashes = f"sum(hashtextextended(ROW({', '.join(columns)})::text, 0))"
        return str(self.driver.execute(relation.select(hashes)).fetchone()[0])

    def _find(self, table: str) -> str | None:
        """As it is spelled, or else in lower case, as Postgres reads a name without quotes."""
        parts = re.findall(r'"((?:[^"]|"")+)"|([^."]+)', table)
        for fold in (str, str.lower):
            name = ".".join(f'"{exact}"' if exact else quoted(fold(bare)) for exact, bare in parts)
            if self.driver.execute("SELECT to_regclass(%s)", [name]).fetchone()[0]:
                return name
        return None

    def _columns(self, query: str) -> list[tuple[str, str]]:
        """Asking for binary results takes the extended protocol, which allows one statement."""
        columns = self.driver.execute(query, binary=True).description
        names = "SELECT oid, typname FROM pg_type WHERE oid = ANY (%s::oid[])"
        types = dict(self.driver.execute(names, [[c.type_code for c in columns]]).fetchall())
        return [(column.name, types[column.type_code]) for column in columns]

    def _literal(self, value: Mark) -> str:
        """Of no type, so that it takes the column's, and the index serves."""
        return psycopg.sql.Literal(str(value)).as_string(self.driver)

    def _fault(self, error: Any) -> tuple[type[RecsysError], str] | None:
        state = error.sqlstate or ""
        if state == "42501" and error.diag.source_function == "check_enable_rls":
            return NotAllowed, "It would hide rows. Give the role BYPASSRLS, or name a view."
        if state == "42501":
            return NotAllowed, "Grant the role USAGE on the schema, and SELECT on the table."
        if state.startswith(("42", "3F", "0A", "25006")):
            return BadSettings, "Correct it under [source], which may only read."
        return (BadData, "Correct the row or the query.") if state.startswith("22") else None

    def _read(self, relation: Relation, columns: Mapping[str, str]) -> "pa.Table":
        from recsys.mirroring.postgres_rows import read_rows

        types = {role: _read_as(role, relation.types[name]) for role, name in columns.items()}
        values = {role: (f"{quoted(columns[role])}::{kind}", kind) for role, kind in types.items()}
        return read_rows(self.db, self.driver, relation, values, self._prepare)

    def _prepare(self, driver: Any) -> None:
        """Names mean what they do to the application: never our `ratings` or `items`."""
        driver.execute("SET LOCAL search_path TO DEFAULT; SET LOCAL DateStyle = ISO")
        driver.execute(
            "SELECT set_config('search_path', coalesce(string_agg(quote_ident(n), ','), ''), true)"
            " FROM unnest(current_schemas(false)) AS n WHERE n <> %s OR n = 'public'",
            [self.db.schema],
        )


def _read_as(role: str, declared: str) -> str:
    """A float would round a numeric id, and only an id is of use as a UUID."""
    if declared == ("numeric" if role.endswith("_id") else "uuid"):
        return "text"
    return READ_AS.get(declared, "text")

"""Reads an application's Postgres tables: a table in ranges of pages, anything else by COPY."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import psycopg
import psycopg.sql
import pyarrow as pa
import pyarrow.csv
import sqlalchemy as sa

from recsys.db.database import Database
from recsys.db.postgres.forms import FORMS, Form
from recsys.db.postgres.page_ranges import Columns, with_ids_coded
from recsys.errors import BadData, BadSettings, NotAllowed, RecsysError
from recsys.mirroring.source import Mark, Relation, Source, quoted
from recsys.settings.section import IdType

BYTES_AT_ONCE = 1 << 24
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


class PostgresSource(Source):
    def __init__(self, db: Database, connection: sa.Connection) -> None:
        super().__init__(db, connection)
        self._prepare(self.driver)

    def id_type(self, relation: Relation, column: str) -> IdType | None:
        declared = relation.types[column]
        return ID_TYPES.get(declared, None if declared in READ_AS else "text")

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

    def _read(self, relation: Relation, columns: Mapping[str, str]) -> pa.Table:
        types = {role: _read_as(role, relation.types[name]) for role, name in columns.items()}
        values = {r: (f"{quoted(columns[r])}::{kind}", FORMS[kind]) for r, kind in types.items()}
        # A subquery would run again for each range of pages.
        if relation.table and not re.search(r"(?i)\b(select|table)\b", relation.where):
            wanted = Columns(relation.table, relation.where, values)
            if (whole := wanted.read_all(self.db, self.driver, self._prepare)) is not None:
                return whole
        return pa.concat_tables(self._copy(relation, values))

    def _copy(
        self, relation: Relation, given: Mapping[str, tuple[str, Form]]
    ) -> Iterator[pa.Table]:
        values, kinds = [], pa.schema([])
        for role, (value, form) in given.items():
            is_time = pa.types.is_timestamp(form.kind)
            values.append(f"CASE WHEN isfinite({value}) THEN {value} END" if is_time else value)
            # Times stay text, so that the rules can name one that is out of range.
            as_text = is_time or form is FORMS["uuid"]
            kinds = kinds.append(pa.field(role, pa.string() if as_text else form.kind))
        options = pyarrow.csv.ConvertOptions(
            column_types=kinds,
            null_values=[""],
            true_values=["t"],
            false_values=["f"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )

        def parse(text: bytearray) -> pa.Table:
            if not text:
                return with_ids_coded(kinds.empty_table())
            whole = pyarrow.csv.ReadOptions(column_names=kinds.names, block_size=len(text) + 1)
            lines = pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
            return with_ids_coded(pyarrow.csv.read_csv(pa.py_buffer(text), whole, lines, options))

        statement = f"COPY ({relation.select(', '.join(values))}) TO STDOUT (FORMAT csv)"
        text = bytearray()
        with self.driver.cursor() as cursor, cursor.copy(statement) as copy:
            for row in copy:
                text += row
                if len(text) > BYTES_AT_ONCE:
                    yield parse(text)
                    text = bytearray()
        yield parse(text)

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

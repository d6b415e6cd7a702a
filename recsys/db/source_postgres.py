"""Reads an application's Postgres tables: a table in ranges of pages, anything else by COPY."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

import numpy as np
import psycopg
import psycopg.sql
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import sqlalchemy as sa

from recsys.blocks import map_blocks, row_blocks, thread_count, threads
from recsys.db.database import Database
from recsys.db.postgres_bulk import MOST_READERS, PAGES_AT_ONCE, PAGES_IN_A_QUERY, YEAR_2000
from recsys.db.source import Mark, Relation, Source, quoted
from recsys.errors import BadData, BadSettings, NotAllowed, RecsysError
from recsys.settings.section import IdType

BYTES_AT_ONCE = 1 << 24
ID_TYPES: dict[str, IdType] = {
    "int2": "integer",
    "int4": "integer",
    "int8": "bigint",
    "uuid": "uuid",
}
# The pages of a table and of its partitions or children, if each row of them has a readable ctid.
PAGES = """
    WITH RECURSIVE family (oid) AS (
        SELECT %(table)s::regclass::oid
        UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid
    )
    SELECT max(pages), sum(pages)::bigint
    FROM family JOIN pg_class USING (oid),
         LATERAL (SELECT pg_relation_size(oid) / current_setting('block_size')::int) AS size (pages)
    HAVING bool_and(relkind = 'p' OR relam = (SELECT oid FROM pg_am WHERE amname = 'heap') IS TRUE)
       AND has_table_privilege(%(table)s::regclass, 'SELECT')
       AND current_setting('server_version_num')::int >= 140000
"""


@dataclass(frozen=True)
class Form:
    """How the values of a type travel."""

    value: str  # an expression, of the column {0}
    send: str
    layout: str | None  # None for text
    kind: pa.DataType


INTEGER = Form("{0}::int8", "int8send", ">i8", pa.int64())
FLOAT = Form("{0}::float8", "float8send", ">f8", pa.float64())
NAIVE = Form(
    "CASE WHEN isfinite({0}) THEN {0}::timestamp END", "timestamp_send", ">i8", pa.timestamp("us")
)
INSTANT = Form(
    "CASE WHEN isfinite({0}) THEN {0} END", "timestamptz_send", ">i8", pa.timestamp("us", "UTC")
)
TEXT = Form("{0}::text", "textsend", None, pa.string())
FORMS = {
    **dict.fromkeys(["int2", "int4", "int8"], INTEGER),
    **dict.fromkeys(["float4", "float8", "numeric"], FLOAT),
    **dict.fromkeys(["date", "timestamp"], NAIVE),
    "timestamptz": INSTANT,
    "bool": Form("{0}", "boolsend", "?", pa.bool_()),
    "uuid": Form("{0}", "uuid_send", "V16", pa.binary(16)),
}


class PostgresSource(Source):
    def __init__(self, db: Database, connection: sa.Connection) -> None:
        super().__init__(db, connection)
        _prepare(self.driver, db.schema)

    def id_type(self, relation: Relation, column: str) -> IdType | None:
        declared = relation.types[column]
        return ID_TYPES.get(declared, None if declared in FORMS else "text")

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
        forms = {role: _form(role, relation.types[name]) for role, name in columns.items()}
        values = {role: forms[role].value.format(quoted(name)) for role, name in columns.items()}
        pages = relation.table and self.driver.execute(PAGES, {"table": relation.table}).fetchone()
        parts = (
            self._ranges(relation, forms, values, *pages)
            if pages
            else self._copy(relation, forms, values)
        )
        return pa.concat_tables(parts)

    def _copy(
        self, relation: Relation, forms: dict[str, Form], values: dict[str, str]
    ) -> Iterator[pa.Table]:
        # Times stay text, so that the rules can name one that is out of range.
        typed = {role: f.kind for role, f in forms.items() if f.send[:3] in ("int", "flo", "boo")}
        kinds = pa.schema({role: typed.get(role, pa.string()) for role in forms})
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
                return _ids_encoded(kinds.empty_table())
            whole = pyarrow.csv.ReadOptions(column_names=list(forms), block_size=len(text) + 1)
            lines = pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
            return _ids_encoded(pyarrow.csv.read_csv(pa.py_buffer(text), whole, lines, options))

        statement = f"COPY ({relation.select(', '.join(values.values()))}) TO STDOUT (FORMAT csv)"
        text = bytearray()
        with self.driver.cursor() as cursor, cursor.copy(statement) as copy:
            for row in copy:
                text += row
                if len(text) > BYTES_AT_ONCE:
                    yield parse(text)
                    text = bytearray()
        yield parse(text)

    def _ranges(
        self,
        relation: Relation,
        forms: dict[str, Form],
        values: dict[str, str],
        pages: int,
        in_all_parts: int,
    ) -> Iterator[pa.Table]:
        """Each column of a range arrives as one value, which spares the server a message a row."""
        share = pages / in_all_parts if pages else 1
        step, with_nulls = max(1, int(PAGES_IN_A_QUERY * share)), set[str]()
        readers: SimpleQueue[Any] = SimpleQueue()

        def read_range(reader: Any, first: int, end: int) -> pa.Table:
            span = f"ctid >= '({first},0)' AND ctid < '({end},0)'"
            while True:  # Nulls cost a mask, which is asked for once a column has shown one.
                masked = list(with_nulls)
                parts = [_gathered(values[role], form) for role, form in forms.items()]
                parts += [f"string_agg(boolsend({values[r]} IS NULL), NULL)" for r in masked]
                query = f"{relation.select(', '.join(['count(*)', *parts]))} AND {span}"
                count, *answers = reader.execute(query, binary=True).fetchone()
                found = {r: _array(a, forms[r]) for r, a in zip(forms, answers, strict=False)}
                for role, mask in zip(masked, answers[len(forms) :], strict=True):
                    nulls = np.frombuffer(mask or b"", bool)
                    found[role] = found[role].take(pa.array(np.cumsum(~nulls) - 1, mask=nulls))
                if not (short := {role for role in forms if len(found[role]) < count}):
                    return pa.table(found)
                with_nulls.update(short)

        def read_block(block: slice) -> pa.Table:
            reader = readers.get()
            try:
                starts = range(block.start, block.stop, step)
                parts = [read_range(reader, at, min(at + step, block.stop)) for at in starts]
            finally:
                readers.put(reader)
            return _ids_encoded(pa.concat_tables(parts).combine_chunks())

        blocks = row_blocks(pages + 1, max(1, int(PAGES_AT_ONCE * share)))
        with ExitStack() as stack, threads(MOST_READERS):
            for reader in self._readers(stack, relation, min(thread_count(), len(blocks))):
                # A range is too small to pay for starting workers.
                reader.execute("SET LOCAL max_parallel_workers_per_gather = 0")
                readers.put(reader)
            yield from map_blocks(read_block, blocks)

    def _readers(self, stack: ExitStack, relation: Relation, wanted: int) -> Iterator[Any]:
        """This connection, and others that share its snapshot, if they can start at once.

        One that queued behind the application's ALTER TABLE, which waits for this connection,
        would hold up all three.
        """
        yield self.driver
        for _ in range(wanted - 1):
            snapshot = self.driver.execute("SELECT pg_export_snapshot()").fetchone()[0]
            with suppress(RecsysError), ExitStack() as attempt:
                reader: Any = attempt.enter_context(self.db.reading()).connection.driver_connection
                reader.execute(f"SET TRANSACTION SNAPSHOT '{snapshot}'")
                _prepare(reader, self.db.schema)
                reader.execute(f"SET LOCAL lock_timeout = '100ms'; {relation.select()} LIMIT 0")
                stack.push(attempt.pop_all())
                yield reader


def _prepare(driver: Any, our_schema: str | None) -> None:
    """Names mean what they do to the application: never our `ratings` or `items`."""
    driver.execute("SET LOCAL search_path TO DEFAULT; SET LOCAL DateStyle = ISO")
    driver.execute(
        "SELECT set_config('search_path', coalesce(string_agg(quote_ident(name), ','), ''), true)"
        " FROM unnest(current_schemas(false)) AS name WHERE name <> %s OR name = 'public'",
        [our_schema],
    )


def _form(role: str, declared: str) -> Form:
    if declared == "numeric" and role.endswith("_id"):  # a float would round it
        return TEXT
    return TEXT if declared == "uuid" and not role.endswith("_id") else FORMS.get(declared, TEXT)


def _gathered(value: str, form: Form) -> str:
    between = "NULL" if form.layout else "decode('00', 'hex')"  # text holds no NUL
    return f"string_agg({form.send}({value}), {between})"


def _array(gathered: bytes | None, form: Form) -> pa.Array:
    if gathered is None:
        return pa.array([], form.kind)
    if form.layout is None:
        return pc.split_pattern(pa.array([gathered]), b"\0").flatten().cast(form.kind)
    values = np.frombuffer(gathered, form.layout)
    if form.kind == pa.binary(16):
        return pa.Array.from_buffers(form.kind, len(values), [None, pa.py_buffer(gathered)])
    values = values.astype(values.dtype.newbyteorder("="))
    return pa.array(values + YEAR_2000 if pa.types.is_timestamp(form.kind) else values, form.kind)


def _ids_encoded(rows: pa.Table) -> pa.Table:
    named = zip(rows.column_names, rows.columns, strict=True)
    return pa.table({n: c.dictionary_encode() if n.endswith("_id") else c for n, c in named})

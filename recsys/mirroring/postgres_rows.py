"""Reads the rows of a Postgres source: a table in ranges of pages, anything else by COPY."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.csv

from recsys.db.database import Database
from recsys.db.postgres.forms import FORMS, Form
from recsys.db.postgres.page_ranges import Columns, with_ids_coded
from recsys.mirroring.source import Relation

BYTES_AT_ONCE = 1 << 24
MICROSECONDS = "CASE WHEN isfinite({0}) THEN least(date_part('epoch', {0}) * 1e6, 9e18)::int8 END"


def read_rows(
    db: Database,
    driver: Any,
    relation: Relation,
    given: Mapping[str, tuple[str, str]],
    prepare: Callable[[Any], None],
) -> pa.Table:
    """`given` has an expression and its type for each role. `prepare` sets up other connections."""
    values = {role: (value, FORMS[kind]) for role, (value, kind) in given.items()}
    # A subquery would run again for each range of pages.
    if relation.table and not re.search(r"(?i)\b(select|table)\b", relation.where):
        wanted = Columns(relation.table, relation.where, values)
        if (whole := wanted.read_all(db, driver, prepare)) is not None:
            return whole
    return pa.concat_tables(_copy(driver, relation, values))


def _copy(
    driver: Any, relation: Relation, given: Mapping[str, tuple[str, Form]]
) -> Iterator[pa.Table]:
    values, sent, kinds = [], pa.schema([]), pa.schema([])
    for role, (value, form) in given.items():
        kind = pa.string() if form is FORMS["uuid"] else form.kind
        is_time = pa.types.is_timestamp(kind)  # As text, one year past 9999 would not be parsed.
        values.append(MICROSECONDS.format(value) if is_time else value)
        sent = sent.append(pa.field(role, pa.int64() if is_time else kind))
        kinds = kinds.append(pa.field(role, kind))
    options = pyarrow.csv.ConvertOptions(
        column_types=sent,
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
        rows = pyarrow.csv.read_csv(pa.py_buffer(text), whole, lines, options)
        return with_ids_coded(rows.cast(kinds))

    statement = f"COPY ({relation.select(', '.join(values))}) TO STDOUT (FORMAT csv)"
    text = bytearray()
    with driver.cursor() as cursor, cursor.copy(statement) as copy:
        for row in copy:
            text += row
            if len(text) > BYTES_AT_ONCE:
                yield parse(text)
                text = bytearray()
    yield parse(text)

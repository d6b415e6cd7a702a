"""Many rows into and out of SQLite."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.db.database import Database

ROWS_AT_ONCE = 1 << 17
ROWS_IN_A_STATEMENT = 256  # a statement's own overhead is several times a row's
UNIX_EPOCH = 2440587.5  # as a Julian day

Batch = list[tuple[str, list[list[Any]]]]


class SqliteBulk:
    def __init__(self, database: Database) -> None:
        self.database = database

    def pack(self, table: sa.Table, rows: pa.Table) -> Iterator[Batch]:
        """INSERT statements, each with its sets of parameters."""
        if "position" in table.c and "position" not in rows.column_names:
            rows = _entries(rows)
        head = f"INSERT INTO {table.name} ({', '.join(rows.column_names)}) VALUES "
        marks = f"({', '.join('?' * rows.num_columns)})"
        for first in range(0, len(rows), ROWS_AT_ONCE):
            part = rows.slice(first, ROWS_AT_ONCE)
            cells = np.empty(part.shape, object)
            for place, column in enumerate(part.columns):
                _fill(cells[:, place], column.combine_chunks())
            whole = len(cells) - len(cells) % ROWS_IN_A_STATEMENT
            many = cells[:whole].reshape(-1, ROWS_IN_A_STATEMENT * rows.num_columns)
            yield [
                (head + ", ".join([marks] * ROWS_IN_A_STATEMENT), many.tolist()),
                (head + marks, cells[whole:].tolist()),
            ]

    def insert(self, connection: sa.Connection, batch: Batch) -> None:
        driver: Any = connection.connection.driver_connection
        for statement, parameters in batch:
            driver.executemany(statement, parameters)

    def read_ratings(
        self, connection: sa.Connection, table: sa.Table, where: sa.ColumnElement[bool] | None
    ) -> pa.Table:
        c = table.c
        days = sa.func.julianday(c.rated_at)
        query = sa.select(c.user_id, c.item_id, c.rating, days).where(
            sa.true() if where is None else where
        )
        kinds = {
            **{
                n: pa.int64() if isinstance(c[n].type, sa.Integer) else pa.string()
                for n in c.keys()[:2]
            },
            "rating": pa.float32(),
            "days": pa.float64(),
        }
        cursor, row = self.database.fetch(connection, query), pa.struct(kinds)
        chunks = [pa.array(rows, row) for rows in iter(lambda: cursor.fetchmany(1 << 16), [])]
        found = pa.Table.from_struct_array(pa.chunked_array(chunks, row))
        milliseconds = pc.round(pc.multiply(pc.subtract(found["days"], UNIX_EPOCH), 86_400_000))
        times = milliseconds.cast(pa.int64()).cast(pa.timestamp("ms", "UTC"))
        return found.set_column(3, "rated_at", times.cast(pa.timestamp("us", "UTC")))


def _entries(rows: pa.Table) -> pa.Table:
    """A row for each entry of the lists, with its position from 1."""
    lists = {
        n: rows[n].combine_chunks() for n in rows.column_names if pa.types.is_list(rows[n].type)
    }
    starts = next(iter(lists.values())).offsets.to_numpy()
    owners = np.repeat(np.arange(len(rows)), np.diff(starts))
    keys = rows.drop_columns(list(lists)).take(owners)
    positions = np.arange(len(owners)) - (starts - starts[0])[owners] + 1
    flat = {name: column.flatten() for name, column in lists.items()}
    return pa.table(
        {**dict(zip(keys.column_names, keys.columns, strict=True)), "position": positions, **flat}
    )


def _fill(cells: np.ndarray, values: pa.Array) -> None:
    """With Python's own numbers: sqlite3 stores NumPy's as blobs."""
    if pa.types.is_list(values.type):
        numbers = pc.binary_join(values.cast(pa.list_(pa.string())), ",")
        values = pc.binary_join_element_wise("[", numbers, "]", "")
    elif pa.types.is_timestamp(values.type):
        text = pc.utf8_replace_slice(values.cast(pa.timestamp("us")).cast(pa.string()), 10, 11, "T")
        values = pc.binary_join_element_wise(pc.replace_substring(text, ".000000", ""), "Z", "")
    elif pa.types.is_boolean(values.type):
        values = values.cast(pa.int8())
    present = np.asarray(values.is_valid()) if values.null_count else slice(None)
    cells[present] = values.drop_null().to_numpy(zero_copy_only=False)

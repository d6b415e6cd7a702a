"""Many rows into and out of SQLite."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.db.bulk import Bulk

ROWS_AT_ONCE = 1 << 17
ROWS_IN_A_STATEMENT = 256  # a statement's own overhead is several times a row's
ROWS_IN_A_QUERY = 1 << 18
IDS = "user_id", "item_id"
UNIX_EPOCH = 2440587.5  # as a Julian day

Batch = list[tuple[str, list[list[Any]]]]


class SqliteBulk(Bulk):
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

    def read_coded(
        self, connection: sa.Connection, table: sa.Table, where: sa.ColumnElement[bool] | None
    ) -> pa.Table:
        """A column arrives as one JSON array for each range of users. That is several times
        faster than a Python tuple for each row."""
        c, chunks = table.c, []
        ids = {n: pa.int64() if isinstance(c[n].type, sa.Integer) else pa.string() for n in IDS}
        kinds = {**ids, "rating": pa.float32(), "rated_at": pa.int64()}
        milliseconds = sa.func.round((sa.func.julianday(c.rated_at) - UNIX_EPOCH) * 86_400_000)
        finite = sa.func.min(sa.func.max(c.rating, -1e38), 1e38)  # JSON has no infinity
        columns = c.user_id, c.item_id, finite, sa.cast(milliseconds, sa.Integer)
        query = sa.select(*map(sa.func.json_group_array, columns))
        for span in _spans(connection, table) if where is None else [where]:
            arrays = self.database.fetch(connection, query.where(span)).fetchone()
            found = {
                n: pa.array(json.loads(a), kinds[n]) for n, a in zip(kinds, arrays, strict=True)
            }
            found |= {name: found[name].dictionary_encode() for name in IDS}
            times = (
                found["rated_at"].cast(pa.timestamp("ms", "UTC")).cast(pa.timestamp("us", "UTC"))
            )
            chunks.append(pa.table(found | {"rated_at": times}))
        return pa.concat_tables(chunks)


def _spans(connection: sa.Connection, table: sa.Table) -> Iterator[sa.ColumnElement[bool]]:
    """Ranges of users that cover the table."""
    user, rest = table.c.user_id, sa.and_(sa.true())
    ahead = sa.select(user).order_by(user).offset(ROWS_IN_A_QUERY).limit(1)
    while (last := connection.scalar(ahead.where(rest))) is not None:
        yield rest & (user <= last)
        rest = user > last
    yield rest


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

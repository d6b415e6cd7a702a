"""Many rows into and out of Postgres, in its binary formats, with no Python object for a value."""

import binascii
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from numpy.typing import NDArray

from recsys.blocks import map_blocks, threads
from recsys.db.database import Database

HEADER, TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
NULL = b"\xff\xff\xff\xff"
YEAR_2000 = 946_684_800_000_000  # Postgres counts microseconds from there
NO_TIME = np.iinfo(np.int64).min  # how it sends -infinity
ROWS_AT_ONCE = 1 << 17
PAGES_AT_ONCE = 4096
MOST_READERS = 4
# Each type's oid, and the layout of its values where they have a fixed one.
TYPES: list[tuple[type[Any], int, str | None]] = [
    (sa.Boolean, 16, "?"),
    (sa.SmallInteger, 21, ">i2"),
    (sa.BigInteger, 20, ">i8"),
    (sa.Integer, 23, ">i4"),
    (sa.REAL, 700, ">f4"),
    (sa.Double, 701, ">f8"),
    (sa.DateTime, 1184, ">i8"),
    (sa.Uuid, 2950, "V16"),
    (sa.LargeBinary, 17, None),
    (sa.Text, 25, None),
]


class PostgresBulk:
    def __init__(self, database: Database) -> None:
        self.database = database

    def pack(self, table: sa.Table, rows: pa.Table) -> Iterator[tuple[str, pa.Buffer]]:
        """COPY statements, each with its rows: a count of fields, then the fields."""
        names = rows.column_names
        statement = f"COPY {table.name} ({', '.join(names)}) FROM STDIN"
        for first in range(0, len(rows), ROWS_AT_ONCE):
            part = rows.slice(first, ROWS_AT_ONCE)
            fields = [_fields(part[name].combine_chunks(), table.c[name].type) for name in names]
            yield statement, _bytes_of(_join(len(names).to_bytes(2), *fields))

    def insert(self, connection: sa.Connection, batch: tuple[str, pa.Buffer]) -> None:
        driver: Any = connection.connection.driver_connection
        options = "FORMAT binary, FREEZE" if connection.info.get("first_fill") else "FORMAT binary"
        with driver.cursor() as cursor, cursor.copy(f"{batch[0]} ({options})") as copy:
            for piece in (HEADER, memoryview(batch[1]), TRAILER):
                copy.write(piece)

    def read_ratings(
        self, connection: sa.Connection, table: sa.Table, where: sa.ColumnElement[bool] | None
    ) -> pa.Table:
        """A whole table is read in ranges of pages, by connections that share one snapshot."""
        if where is not None:
            return _read_columns(self.database, connection, table, where)
        size = f"pg_relation_size('{table.name}') / current_setting('block_size')::int"
        pages = connection.exec_driver_sql(f"SELECT {size}").scalar_one()
        if pages <= PAGES_AT_ONCE:
            return _read_columns(self.database, connection, table, sa.true())
        snapshot = connection.scalar(sa.select(sa.func.pg_export_snapshot()))

        def read_range(first: int) -> pa.Table:
            span = sa.text(f"ctid >= '({first},0)' AND ctid < '({first + PAGES_AT_ONCE},0)'")
            with self.database.reading() as reader:
                reader.exec_driver_sql(
                    f"SET TRANSACTION SNAPSHOT '{snapshot}'; SET LOCAL enable_seqscan = off"
                )
                return _read_columns(self.database, reader, table, span)

        with threads(MOST_READERS):
            return pa.concat_tables(map_blocks(read_range, range(0, pages, PAGES_AT_ONCE)))


def _read_columns(db: Database, connection: sa.Connection, table: sa.Table, where: Any) -> pa.Table:
    """Each column arrives as one value, which spares the server a message for every row."""

    def gathered(column: sa.ColumnElement[Any], null: str | None = None) -> sa.ColumnElement[Any]:
        if isinstance(column.type, sa.Text):  # text holds no NUL, so that can part the ids
            return sa.func.string_agg(sa.func.textsend(column), sa.text(r"decode('00', 'hex')"))
        filled = sa.func.coalesce(column, sa.text(null)) if null else column
        return sa.func.array_send(sa.func.array_agg(filled))

    c = table.c
    query = sa.select(
        gathered(c.user_id),
        gathered(c.item_id),
        gathered(c.rating, "'NaN'"),
        gathered(c.rated_at, "'-infinity'"),
    ).where(where)
    users, items, ratings, times = db.fetch(connection, query).fetchone()
    moments = _values(times, ">i8")
    endless = (moments == NO_TIME) | (moments == np.iinfo(np.int64).max)
    return pa.table(
        {
            "user_id": _ids(users, c.user_id.type),
            "item_id": _ids(items, c.item_id.type),
            "rating": pa.array(_values(ratings, ">f4"), from_pandas=True),
            "rated_at": pa.array(moments + YEAR_2000, pa.timestamp("us", "UTC"), mask=endless),
        }
    )


def _values(array: bytes | None, layout: str) -> NDArray[Any]:
    """Of a binary array without nulls: a header of 20 bytes, then each value after its length."""
    fields = np.frombuffer(array or bytes(20), [("length", ">i4"), ("value", layout)], offset=20)
    return fields["value"].astype(np.dtype(layout).newbyteorder("="))


def _ids(gathered: bytes | None, kind: Any) -> pa.Array:
    layout = _type_of(kind)[1]
    if layout is None:
        whole = pa.array([gathered], pa.binary())
        return pc.split_pattern(whole, b"\0").flatten().cast(pa.string())
    values = _values(gathered, layout)
    if not isinstance(kind, sa.Uuid):
        return pa.array(values.astype(np.int64, copy=False))
    digits = np.frombuffer(binascii.hexlify(values.tobytes()), np.uint8).reshape(-1, 32)
    return _binary(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)).view(pa.string())


def _type_of(kind: Any) -> tuple[int, str | None]:
    return next((oid, layout) for base, oid, layout in TYPES if isinstance(kind, base))


def _fields(values: pa.Array, kind: Any) -> pa.Array:
    """Each value after its length in bytes; a length of −1 is null."""
    if isinstance(kind, sa.ARRAY):
        fields = _array_fields(values, kind.item_type)
    elif (layout := _type_of(kind)[1]) is None:
        data = values.cast(pa.binary()).fill_null(b"")
        fields = _join(_binary(pc.binary_length(data).to_numpy().astype(">i4")), data)
    else:
        fixed = np.empty(len(values), [("length", ">i4"), ("value", layout)])
        fixed["length"], fixed["value"] = np.dtype(layout).itemsize, _numbers(values, kind)
        fields = _binary(fixed)
    return pc.if_else(values.is_valid(), fields, NULL) if values.null_count else fields


def _numbers(values: pa.Array, kind: Any) -> NDArray[Any]:
    if isinstance(kind, sa.Uuid):
        text = values.cast(pa.string()).fill_null("0" * 32)
        digits = _bytes_of(text).to_pybytes().replace(b"-", b"")
        return np.frombuffer(binascii.unhexlify(digits), "V16")
    if isinstance(kind, sa.DateTime):
        return np.asarray(pc.subtract(values.cast(pa.int64()).fill_null(0), YEAR_2000))
    return np.asarray(values.fill_null(pa.scalar(0).cast(values.type)))


def _array_fields(lists: pa.Array, kind: Any) -> pa.Array:
    entries = _fields(lists.flatten(), kind)
    starts = lists.offsets.to_numpy()
    edges = _offsets(entries)[starts - starts[0]]
    body = pa.Array.from_buffers(
        pa.binary(), len(lists), [None, pa.py_buffer(edges), entries.buffers()[2]]
    )
    # Length; dimensions; whether nulls may follow; the entries' type; their number; first index.
    head = np.tile(np.array([0, 1, 1, _type_of(kind)[0], 0, 1], ">i4"), (len(lists), 1))
    head[:, 0], head[:, 4] = 20 + np.diff(edges), np.diff(starts)
    return _join(_binary(head), body)


def _binary(rows: NDArray[Any]) -> pa.Array:
    """The bytes of each row."""
    width = rows.itemsize * int(np.prod(rows.shape[1:]))
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * np.int32(width)
    data = pa.py_buffer(np.ascontiguousarray(rows).view(np.uint8))
    return pa.Array.from_buffers(pa.binary(), len(rows), [None, pa.py_buffer(offsets), data])


def _join(*parts: pa.Array | bytes) -> pa.Array:
    return pc.binary_join_element_wise(*parts, b"")


def _offsets(values: pa.Array) -> NDArray[np.int32]:
    return np.frombuffer(values.buffers()[1], np.int32, len(values) + 1, 4 * values.offset)


def _bytes_of(values: pa.Array) -> pa.Buffer:
    offsets = _offsets(values)
    return (values.buffers()[2] or pa.py_buffer(b""))[int(offsets[0]) : int(offsets[-1])]

"""Many rows into and out of Postgres, in its binary formats, with no Python object for a value."""

import binascii
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from numpy.typing import NDArray

from recsys.blocks import map_blocks, row_blocks, threads
from recsys.db.bulk import Bulk

HEADER, TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
NULL = b"\xff\xff\xff\xff"
YEAR_2000 = 946_684_800_000_000  # Postgres counts microseconds from there
ROWS_AT_ONCE = 1 << 15  # so that they are laid out within the processor's cache
PAGES_AT_ONCE = 4096  # by one connection
PAGES_IN_A_QUERY = 64  # a larger answer makes the server map fresh memory for each
MOST_READERS = 4
# Each type's oid, the layout of its values where they have a fixed one, and its send function.
TYPES: dict[type[Any], tuple[int, str | None, str]] = {
    sa.Boolean: (16, "?", "boolsend"),
    sa.SmallInteger: (21, ">i2", "int2send"),
    sa.BigInteger: (20, ">i8", "int8send"),
    sa.Integer: (23, ">i4", "int4send"),
    sa.REAL: (700, ">f4", "float4send"),
    sa.Double: (701, ">f8", "float8send"),
    sa.DateTime: (1184, ">i8", "timestamptz_send"),
    sa.Uuid: (2950, "V16", "uuid_send"),
    sa.LargeBinary: (17, None, "byteasend"),
    sa.Text: (25, None, "textsend"),
}


class PostgresBulk(Bulk):
    def pack(self, table: sa.Table, rows: pa.Table) -> Iterator[tuple[str, pa.Buffer]]:
        """COPY statements, each with its rows: a count of fields, then the fields."""
        names = rows.column_names
        statement = f"COPY {table.name} ({', '.join(names)}) FROM STDIN"
        for first in range(0, len(rows), ROWS_AT_ONCE):
            part = rows.slice(first, ROWS_AT_ONCE)
            columns = [(part[name].combine_chunks(), table.c[name].type) for name in names]
            # A run of fixed-width columns is laid out in one pass, with the count before the first.
            pieces, head = [], len(names).to_bytes(2)
            for fixed, run in groupby(columns, _is_fixed):
                if fixed:
                    pieces.append(_fixed_fields(list(run), head))
                else:
                    pieces += [head, *(_fields(*column) for column in run)]
                head = b""
            yield statement, _bytes_of(_join(*pieces) if len(pieces) > 1 else pieces[0])

    def insert(self, connection: sa.Connection, batch: tuple[str, pa.Buffer]) -> None:
        driver: Any = connection.connection.driver_connection
        options = "FORMAT binary, FREEZE" if connection.info.get("first_fill") else "FORMAT binary"
        with driver.cursor() as cursor, cursor.copy(f"{batch[0]} ({options})") as copy:
            for piece in (HEADER, memoryview(batch[1]), TRAILER):
                copy.write(piece)

    def read_coded(
        self, connection: sa.Connection, table: sa.Table, where: sa.ColumnElement[bool] | None
    ) -> pa.Table:
        """A whole table is read in ranges of pages, by connections that share one snapshot."""
        query = _columns_of(table)
        if where is not None:
            return _parse(table, [self.database.fetch(connection, query.where(where)).fetchone()])
        size = f"pg_relation_size('{table.name}') / current_setting('block_size')::int"
        pages = connection.exec_driver_sql(f"SELECT {size}").scalar_one()
        ranged = str(query.where(sa.text("ctid >= $1::tid AND ctid < $2::tid")).compile(connection))

        def read_pages(reader: sa.Connection, block: slice) -> pa.Table:
            reader.exec_driver_sql("SET LOCAL enable_seqscan = off")
            driver: Any = reader.connection.driver_connection
            cursor = psycopg.RawCursor(driver)
            edges = [*range(block.start, block.stop, PAGES_IN_A_QUERY), block.stop]
            spans = pairwise(f"({page},0)" for page in edges)
            return _parse(table, [cursor.execute(ranged, s, binary=True).fetchone() for s in spans])

        if pages <= PAGES_AT_ONCE:
            return read_pages(connection, slice(0, pages + 1))
        snapshot = connection.scalar(sa.select(sa.func.pg_export_snapshot()))

        def read_apart(block: slice) -> pa.Table:
            with self.database.reading() as reader:
                reader.exec_driver_sql(f"SET TRANSACTION SNAPSHOT '{snapshot}'")
                return read_pages(reader, block)

        with threads(MOST_READERS):
            return pa.concat_tables(map_blocks(read_apart, row_blocks(pages, PAGES_AT_ONCE)))


def _columns_of(table: sa.FromClause) -> sa.Select[Any, Any, Any, Any]:
    """Each column as one value, which spares the server a message for every row."""

    def gathered(column: sa.ColumnElement[Any], null: str | None = None) -> sa.ColumnElement[Any]:
        _, layout, send = _type_of(column.type)
        value = sa.func.coalesce(column, sa.text(null)) if null else column
        between = sa.null() if layout else sa.text("decode('00', 'hex')")  # text holds no NUL
        return sa.func.string_agg(getattr(sa.func, send)(value), between)

    c = table.c
    times = gathered(c.rated_at, "'-infinity'")
    return sa.select(gathered(c.user_id), gathered(c.item_id), gathered(c.rating, "'NaN'"), times)


def _parse(table: sa.FromClause, answers: list[Any]) -> pa.Table:
    users, items, ratings, times = ([a[k] for a in answers if a[k] is not None] for k in range(4))
    moments, limits = _values(times, table.c.rated_at.type), np.iinfo(np.int64)
    endless = (moments == limits.min) | (moments == limits.max)
    moments += YEAR_2000
    columns = {
        "user_id": _ids(users, table.c.user_id.type),
        "item_id": _ids(items, table.c.item_id.type),
        "rating": pa.array(_values(ratings, table.c.rating.type), from_pandas=True),
        "rated_at": pa.array(
            moments, pa.timestamp("us", "UTC"), endless if endless.any() else None
        ),
    }
    return pa.table(columns)


def _values(pieces: list[bytes], kind: Any) -> NDArray[Any]:
    layout = np.dtype(_type_of(kind)[1])
    parts = [np.frombuffer(piece, layout) for piece in [b"", *pieces]]
    return np.concatenate(parts, dtype=layout.newbyteorder("="))


def _ids(pieces: list[bytes], kind: Any) -> pa.DictionaryArray:
    if isinstance(kind, sa.Text):
        coded = pc.split_pattern(pa.array(pieces, pa.binary()), b"\0").flatten().dictionary_encode()
        distinct = coded.dictionary.cast(pa.string())
    elif isinstance(kind, sa.Uuid):
        coded = _binary(_values(pieces, kind)).dictionary_encode()
        digits = np.frombuffer(binascii.hexlify(_bytes_of(coded.dictionary)), np.uint8)
        spelled = np.insert(digits.reshape(-1, 32), [8, 12, 16, 20], ord("-"), axis=1)
        distinct = _binary(spelled).view(pa.string())
    else:
        coded = pa.array(_values(pieces, kind)).dictionary_encode()
        distinct = coded.dictionary.cast(pa.int64())
    return pa.DictionaryArray.from_arrays(coded.indices, distinct)


def _type_of(kind: Any) -> tuple[int, str | None, str]:
    return next(facts for base, facts in TYPES.items() if isinstance(kind, base))


def _fields(values: pa.Array, kind: Any) -> pa.Array:
    """Each value after its length in bytes; a length of −1 is null."""
    if isinstance(kind, sa.ARRAY):
        fields = _array_fields(values, kind.item_type)
    elif _type_of(kind)[1] is None:
        data = values.cast(pa.binary()).fill_null(b"")
        fields = _join(_binary(pc.binary_length(data).to_numpy().astype(">i4")), data)
    else:
        fields = _fixed_fields([(values, kind)])
    return pc.if_else(values.is_valid(), fields, NULL) if values.null_count else fields


def _is_fixed(column: tuple[pa.Array, Any]) -> bool:
    values, kind = column
    return not (values.null_count or isinstance(kind, sa.ARRAY) or _type_of(kind)[1] is None)


def _fixed_fields(columns: list[tuple[pa.Array, Any]], head: bytes = b"") -> pa.Array:
    """For each row: `head`, then the fields. A null is written as a zero."""
    layouts = [[("length", ">i4"), ("value", _type_of(kind)[1])] for _, kind in columns]
    parts: list[Any] = [(str(k), layout) for k, layout in enumerate(layouts)]
    rows = np.empty(len(columns[0][0]), [("head", "u1", len(head)), *parts])
    rows["head"] = list(head)
    for k, (values, kind) in enumerate(columns):
        field = rows[str(k)]
        field["length"], field["value"] = field["value"].itemsize, _numbers(values, kind)
    return _binary(rows)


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

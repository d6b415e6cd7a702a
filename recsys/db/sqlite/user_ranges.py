"""Reads ratings, each column of a range of users as one text. That is many times faster than a
Python tuple for each row, and holds no lock of Python's, so several connections can share it."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from queue import SimpleQueue
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.compute.blocks import map_blocks, thread_count
from recsys.db.bulk import MOST_READERS
from recsys.db.database import Database

ROWS_IN_A_QUERY = 1 << 18
Condition = sa.ColumnElement[bool]
# Doubled, since SQLite prints an integer three times as fast as a fraction.
RATING = """CASE WHEN 2 * rating = CAST(2 * rating AS integer) THEN CAST(2 * rating AS integer)
                 ELSE ifnull(min(max(2 * rating, -1e38), 1e38), '') END"""
# SQLite takes a number, such as 0 or 2024, for a Julian day. One before the year 1 is no time.
TIME_RESPELLED = """CASE WHEN julianday(rated_at) >= julianday('0001-01-01')
                         THEN strftime('%Y-%m-%dT%H:%M:%f', julianday(rated_at)) END"""


def read_all(db: Database, connection: sa.Connection, table: sa.Table) -> pa.Table:
    free: SimpleQueue[sa.Connection] = SimpleQueue()

    def read_span(span: Condition) -> pa.Table:
        reader = free.get()
        try:
            return read(db, reader, table, span)
        finally:
            free.put(reader)

    with ExitStack() as stack:
        for reader in _readers(stack, db, connection, table):
            free.put(reader)
        return pa.concat_tables(map_blocks(read_span, _spans(connection, table), free.qsize()))


def read(db: Database, connection: sa.Connection, table: sa.Table, where: Condition) -> pa.Table:
    """Reads the values as they are stored. If an id holds a line break, or a time is in a form that
    only SQLite knows, it reads again with SQLite respelling them, which is slower."""

    def attempt(respelled: bool) -> pa.Table:
        texts = db.fetch(connection, _query(table, where, respelled)).fetchone()
        return _parse(table, texts, respelled)

    try:
        return attempt(False)
    except pa.ArrowInvalid:
        return attempt(True)


def _readers(
    stack: ExitStack, db: Database, connection: sa.Connection, table: sa.Table
) -> list[sa.Connection]:
    """More connections on this one's snapshot, or else this one alone. They share it if nothing
    was committed between just before it was taken and when they took theirs."""
    wanted = min(MOST_READERS, thread_count()) if thread_count() > 1 else 0
    others = [stack.enter_context(db.reading()) for _ in range(wanted)]
    drivers: list[Any] = [other.connection.driver_connection for other in others]
    before = [_version(driver) for driver in drivers]
    connection.scalar(sa.select(table).limit(1))
    for driver in drivers:
        driver.execute("COMMIT")
        driver.execute("BEGIN")
    return others if others and list(map(_version, drivers)) == before else [connection]


def _version(driver: Any) -> object:
    """A number that changes when another connection commits. Reading it starts the snapshot."""
    return driver.execute("PRAGMA data_version").fetchall()


def _spans(connection: sa.Connection, table: sa.Table) -> Iterator[Condition]:
    """Ranges of users that cover the table."""
    user, rest = table.c.user_id, sa.and_(sa.true())
    ahead = sa.select(user).order_by(user).offset(ROWS_IN_A_QUERY).limit(1)
    while (last := connection.scalar(ahead.where(rest))) is not None:
        yield rest & (user <= last)
        rest = user > last
    yield rest


def _query(table: sa.Table, where: Condition, respelled: bool) -> Any:
    """The users and their numbers of ratings, and then those ratings, a value on each line."""
    user, item = (sa.func.json_quote(c) if respelled else c for c in table.c["user_id", "item_id"])
    time = TIME_RESPELLED if respelled else "rated_at"
    entries: list[Any] = [item, sa.literal_column(RATING), sa.literal_column(f"ifnull({time}, '')")]
    parts = (part.label(None) for part in [user, sa.func.count(), *map(_lines, entries)])
    each = sa.select(*parts).where(where).group_by(table.c.user_id).subquery()
    return sa.select(*map(_lines, each.c))


def _lines(values: Any) -> sa.ColumnElement[str]:
    """Joins the values by line breaks. As a parameter, the separator would be far slower."""
    return sa.func.group_concat(values, sa.literal_column("'\n'"))


def _parse(table: sa.Table, texts: list[str | None], respelled: bool) -> pa.Table:
    users, counts, items, ratings, times = (
        pc.split_pattern(pa.array([text], pa.string()), "\n").flatten() for text in texts
    )
    sizes = counts.cast(pa.int32()).to_numpy()
    if (len(users), len(items)) != (len(sizes), sizes.sum()):
        raise pa.ArrowInvalid("An id holds a line break.")
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    in_utc = pc.ascii_rtrim(_or_null(times), "Z").cast(pa.timestamp("us"))
    columns = {
        "user_id": _ids(users, table.c.user_id, respelled).take(owners),
        "item_id": _ids(items, table.c.item_id, respelled),
        "rating": pc.divide(_or_null(ratings).cast(pa.float64()), 2.0).cast(pa.float32()),
        "rated_at": in_utc.cast(pa.timestamp("us", "UTC")),
    }
    return pa.table(columns)


def _ids(lines: pa.Array, column: sa.Column[Any], quoted: bool) -> pa.DictionaryArray:
    if isinstance(column.type, sa.Integer):
        return lines.cast(pa.int64()).dictionary_encode()
    ids = lines.dictionary_encode()
    if not quoted:
        return ids
    distinct = json.loads(f"[{','.join(ids.dictionary.to_pylist())}]")
    return pa.DictionaryArray.from_arrays(ids.indices, pa.array(distinct, pa.string()))


def _or_null(lines: pa.Array) -> pa.Array:
    empty = pc.equal(pc.binary_length(lines), 0)
    return pc.if_else(empty, None, lines) if pc.any(empty).as_py() else lines

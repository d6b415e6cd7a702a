"""Reads ratings, each column of a range of users as one text. That is many times faster than a
Python tuple for each row, and holds no lock of Python's, so several connections can share it."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.blocks import thread_count
from recsys.db.bulk import MOST_READERS, read_blocks
from recsys.db.database import Database

ROWS_IN_A_QUERY = 1 << 18
Condition = sa.ColumnElement[bool]
# Doubled, since SQLite prints an integer three times as fast as a fraction.
RATING = """CASE WHEN 2 * rating = CAST(2 * rating AS integer) THEN CAST(2 * rating AS integer)
                 ELSE ifnull(min(max(2 * rating, -1e38), 1e38), '') END"""
TIME_AS_STORED = "ifnull(rated_at, '')"
TIME_RESPELLED = "ifnull(strftime('%Y-%m-%dT%H:%M:%f', julianday(rated_at)), '')"


def read_all(db: Database, connection: sa.Connection, table: sa.Table) -> pa.Table:
    with ExitStack() as stack:
        readers = _readers(stack, db, connection, table)
        spans = _spans(connection, table)
        return read_blocks(readers, lambda reader, span: read(db, reader, table, span), spans)


def read(db: Database, connection: sa.Connection, table: sa.Table, where: Condition) -> pa.Table:
    try:
        return _parse(table, *db.fetch(connection, _query(table, where, TIME_AS_STORED)).fetchone())
    except pa.ArrowInvalid:  # SQLite knows spellings of a time that Arrow does not, but is slower
        return _parse(table, *db.fetch(connection, _query(table, where, TIME_RESPELLED)).fetchone())


def _readers(
    stack: ExitStack, db: Database, connection: sa.Connection, table: sa.Table
) -> list[sa.Connection]:
    """Others that see this connection's snapshot, or else itself. They see it if nothing was
    committed from just before it was taken until they took theirs."""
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
    """It changes when another connection commits. Asking takes the transaction's snapshot."""
    return driver.execute("PRAGMA data_version").fetchall()


def _spans(connection: sa.Connection, table: sa.Table) -> Iterator[Condition]:
    """Ranges of users that cover the table."""
    user, rest = table.c.user_id, sa.and_(sa.true())
    ahead = sa.select(user).order_by(user).offset(ROWS_IN_A_QUERY).limit(1)
    while (last := connection.scalar(ahead.where(rest))) is not None:
        yield rest & (user <= last)
        rest = user > last
    yield rest


def _query(table: sa.Table, where: Condition, time: str) -> sa.Select[Any]:
    """The users and their numbers of ratings, and then those ratings."""
    user, item = table.c.user_id, table.c.item_id
    columns = _printed(item), sa.text(RATING), sa.text(time.replace(":", r"\:"))
    parts = [_printed(user), sa.func.count(), *map(_lines, columns)]
    each = sa.select(*(part.label(None) for part in parts)).where(where).group_by(user).subquery()
    return sa.select(*map(_lines, each.c))


def _lines(values: Any) -> sa.ColumnElement[str]:
    return sa.func.group_concat(values, "\n")


def _printed(ids: sa.Column[Any]) -> sa.ColumnElement[Any]:
    """Quoted, a text holds no line break."""
    return ids if isinstance(ids.type, sa.Integer) else sa.func.json_quote(ids)


def _parse(table: sa.Table, *texts: str | None) -> pa.Table:
    users, counts, items, ratings, times = texts
    sizes = _split(counts).cast(pa.int32())
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    in_utc = pc.ascii_rtrim(_split(times), "Z").cast(pa.timestamp("us"))
    columns = {
        "user_id": _ids(users, table.c.user_id).take(owners),
        "item_id": _ids(items, table.c.item_id),
        "rating": pc.divide(_split(ratings).cast(pa.float64()), 2.0).cast(pa.float32()),
        "rated_at": in_utc.cast(pa.timestamp("us", "UTC")),
    }
    return pa.table(columns)


def _ids(text: str | None, column: sa.Column[Any]) -> pa.DictionaryArray:
    if isinstance(column.type, sa.Integer):
        return _split(text).cast(pa.int64()).dictionary_encode()
    quoted = _split(text).dictionary_encode()
    distinct = json.loads(f"[{','.join(quoted.dictionary.to_pylist())}]")
    return pa.DictionaryArray.from_arrays(quoted.indices, pa.array(distinct, pa.string()))


def _split(text: str | None) -> pa.Array:
    """An empty line is null."""
    parts = pc.split_pattern(pa.array([text], pa.string()), "\n").flatten()
    empty = pc.equal(pc.binary_length(parts), 0)
    return pc.if_else(empty, None, parts) if pc.any(empty).as_py() else parts

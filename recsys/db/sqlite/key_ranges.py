"""Reads ratings and events, each column of a range of keys as one text. That is many times faster
than a Python tuple for each row, and holds no lock of Python's, so connections can share it."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.compute.blocks import map_blocks, thread_count
from recsys.db.bulk import MOST_READERS, kinds_by_initial
from recsys.db.database import Database

ROWS_IN_A_QUERY = 1 << 18
Condition = sa.ColumnElement[bool]
# Doubled, since SQLite prints an integer three times as fast as a fraction.
NUMBER = """CASE WHEN 2 * {0} = CAST(2 * {0} AS integer) THEN CAST(2 * {0} AS integer)
                 ELSE ifnull(min(max(2 * {0}, -1e38), 1e38), '') END"""
# SQLite takes a number, such as 0 or 2024, for a Julian day. One before the year 1 is no time.
TIME_RESPELLED = """CASE WHEN julianday({0}) >= julianday('0001-01-01')
                         THEN strftime('%Y-%m-%dT%H:%M:%f', julianday({0})) END"""


@dataclass(frozen=True)
class Reading:
    """How a table is read. The last argument of each function says whether values are respelled."""

    key: sa.Column[Any]  # the first of the table's primary key
    query: Callable[[sa.Table, Condition, bool], Any]
    parse: Callable[[sa.Table, list[pa.Array], bool], pa.Table]


def of_ratings(table: sa.Table) -> Reading:
    return Reading(table.c.user_id, _ratings_query, _ratings_parsed)


def of_events(table: sa.Table) -> Reading:
    """In the order of insertion, with `session` as dictionary-encoded text."""
    return Reading(table.c.event_id, _events_query, _events_parsed)


def read_all(db: Database, connection: sa.Connection, *readings: Reading) -> Sequence[pa.Table]:
    free: SimpleQueue[sa.Connection] = SimpleQueue()

    def read_span(reading: Reading, span: Condition) -> pa.Table:
        reader = free.get()
        try:
            return read(db, reader, reading, span)
        finally:
            free.put(reader)

    def whole(reading: Reading) -> pa.Table:
        spans = _spans(connection, reading.key)
        return pa.concat_tables(map_blocks(partial(read_span, reading), spans, free.qsize()))

    with ExitStack() as stack:
        for reader in _readers(stack, db, connection, readings[0].key.table):
            free.put(reader)
        return list(map(whole, readings))


def read(db: Database, connection: sa.Connection, reading: Reading, where: Condition) -> pa.Table:
    """Reads the values as they are stored. If an id holds a line break, or a time is in a form that
    only SQLite knows, it reads again with SQLite respelling them, which is slower."""
    table = reading.key.table

    def attempt(respelled: bool) -> pa.Table:
        texts = db.fetch(connection, reading.query(table, where, respelled)).fetchone()
        lines = [pc.split_pattern(pa.array([text], pa.string()), "\n").flatten() for text in texts]
        return reading.parse(table, lines, respelled)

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


def _spans(connection: sa.Connection, key: sa.Column[Any]) -> Iterator[Condition]:
    """Ranges of the key that cover its table."""
    rest = sa.and_(sa.true())
    ahead = sa.select(key).order_by(key).offset(ROWS_IN_A_QUERY).limit(1)
    while (last := connection.scalar(ahead.where(rest))) is not None:
        yield rest & (key <= last)
        rest = key > last
    yield rest


def _ratings_query(table: sa.Table, where: Condition, respelled: bool) -> Any:
    """The users and their numbers of ratings, and then those ratings, a value on each line."""
    user, item = (_id_sent(c, respelled) for c in table.c["user_id", "item_id"])
    rating: Any = sa.literal_column(NUMBER.format("rating"))
    entries = item, rating, _time_sent("rated_at", respelled)
    parts = (part.label(None) for part in [user, sa.func.count(), *map(_lines, entries)])
    each = sa.select(*parts).where(where).group_by(table.c.user_id).subquery()
    return sa.select(*map(_lines, each.c))


def _ratings_parsed(table: sa.Table, lines: list[pa.Array], respelled: bool) -> pa.Table:
    users, counts, items, ratings, times = lines
    sizes = counts.cast(pa.int32()).to_numpy()
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    columns = {
        "user_id": _ids(users, len(sizes), table.c.user_id, respelled).take(owners),
        "item_id": _ids(items, len(owners), table.c.item_id, respelled),
        "rating": _numbers(ratings),
        "rated_at": _times(times),
    }
    return pa.table(columns)


def _events_query(table: sa.Table, where: Condition, respelled: bool) -> Any:
    """The ids leave out their nulls. A mark is the kind's initial, and which ids are there."""
    ids = (_id_sent(c, respelled) for c in table.c["user_id", "item_id", "session_id"])
    mark = "unicode(kind) << 2 | ((user_id IS NOT NULL) << 1) | (session_id IS NOT NULL)"
    numbers: Any = map(sa.literal_column, (mark, NUMBER.format("quantity")))
    values = *ids, *numbers, _time_sent("happened_at", respelled)
    return sa.select(*map(_lines, values)).where(where)


def _events_parsed(table: sa.Table, lines: list[pa.Array], respelled: bool) -> pa.Table:
    users, items, sessions, marked, quantities, times = lines
    marks = marked.cast(pa.int16()).to_numpy()

    def with_nulls(ids: pa.Array, there: np.ndarray, column: sa.Column[Any]) -> pa.Array:
        places = pa.array(np.cumsum(there, dtype=np.int32) - 1, mask=~there)
        return _ids(ids, int(there.sum()), column, respelled).take(places)

    columns = {
        "user_id": with_nulls(users, marks & 2 > 0, table.c.user_id),
        "item_id": _ids(items, len(marks), table.c.item_id, respelled),
        "kind": kinds_by_initial(marks >> 2),
        "happened_at": _times(times),
        "session": with_nulls(sessions, marks & 1 > 0, table.c.session_id),
        "quantity": _numbers(quantities),
    }
    return pa.table(columns)


def _lines(values: Any) -> sa.ColumnElement[str]:
    """Joins the values by line breaks. As a parameter, the separator would be far slower."""
    return sa.func.group_concat(values, sa.literal_column("'\n'"))


def _id_sent(column: sa.Column[Any], quoted: bool) -> Any:
    return sa.func.nullif(sa.func.json_quote(column), "null") if quoted else column


def _ids(lines: pa.Array, count: int, column: sa.Column[Any], quoted: bool) -> pa.DictionaryArray:
    if len(lines) != count:
        raise pa.ArrowInvalid("An id holds a line break.")
    if isinstance(column.type, sa.Integer):
        return lines.cast(pa.int64()).dictionary_encode()
    ids = lines.dictionary_encode()
    if not quoted:
        return ids
    distinct = json.loads(f"[{','.join(ids.dictionary.to_pylist())}]")
    return pa.DictionaryArray.from_arrays(ids.indices, pa.array(distinct, pa.string()))


def _time_sent(name: str, respelled: bool) -> sa.ColumnElement[Any]:
    return sa.literal_column(f"ifnull({TIME_RESPELLED.format(name) if respelled else name}, '')")


def _times(lines: pa.Array) -> pa.Array:
    in_utc = pc.ascii_rtrim(_or_null(lines), "Z").cast(pa.timestamp("us"))
    return in_utc.cast(pa.timestamp("us", "UTC"))


def _numbers(lines: pa.Array) -> pa.Array:
    return pc.divide(_or_null(lines).cast(pa.float64()), 2.0).cast(pa.float32())


def _or_null(lines: pa.Array) -> pa.Array:
    empty = pc.equal(pc.binary_length(lines), 0)
    return pc.if_else(empty, None, lines) if pc.any(empty).as_py() else lines

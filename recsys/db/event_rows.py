"""Whole rows of `events`, for a load or a mirror to compare and to write."""

from collections.abc import Sequence
from contextlib import nullcontext
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.dataset.kinds import KINDS
from recsys.db.merging import _fill, _staged, delete_rows
from recsys.db.transaction import Transaction

ROWS_AT_ONCE = 1 << 16
Span = tuple[datetime | None, datetime | None]  # of times; None leaves that side open


def stored_events(tx: Transaction, span: Span = (None, None)) -> pa.Table:
    """At least those within the span or without a time. Ids are dictionary-encoded."""
    c, within = tx.tables.events.c, []
    for edge, holds in zip(span, ("__ge__", "__le__"), strict=True):
        if edge is not None:
            within.append(getattr(_time(tx), holds)(tx.db.instant(_literal(tx, edge))))
    kinds = {
        **{
            n: pa.string() if tx.id_types[n] in ("text", "uuid") else pa.int64()
            for n in tx.id_types
        },
        "kind": pa.string(),
        "happened_at": pa.timestamp("us", "UTC"),
        "session_id": pa.string(),
        "quantity": pa.float32(),
        "value": pa.float64(),
        "event_id": pa.int64(),
        "source": pa.string(),
    }
    query = sa.select(*c[*kinds]).where(c.happened_at.is_(None) | sa.and_(sa.true(), *within))

    def part(rows: Sequence[Any]) -> pa.Table:
        columns = zip(*rows, strict=True) if rows else [()] * len(kinds)
        return pa.table(list(map(pa.array, columns, kinds.values())), list(kinds))

    found = tx.sql.execute(query, execution_options={"yield_per": ROWS_AT_ONCE})
    rows = pa.concat_tables([part(()), *map(part, found.partitions())])
    places = pc.index_in(rows["kind"], pa.array(KINDS)).cast(pa.int8())
    return rows.set_column(rows.column_names.index("kind"), "kind", places)


def newest_event(tx: Transaction) -> datetime | None:
    """Of those that are not in the future."""
    time, past = tx.tables.events.c.happened_at, _time(tx) <= tx.db.instant(tx.db.now())
    return tx.sql.scalar(sa.select(time).where(past).order_by(_time(tx).desc()).limit(1))


def add_events(tx: Transaction, rows: pa.Table, first: bool = False) -> None:
    """`first` says that the schema was made in this transaction, so nobody else can see it."""
    table = tx.tables.events
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    words = (pa.DictionaryArray.from_arrays(c, pa.array(KINDS)) for c in rows["kind"].chunks)
    columns["kind"] = pa.chunked_array(words, pa.dictionary(pa.int8(), pa.string()))
    columns["session_id"] = _as_text(columns["session_id"])
    with tx.db.first_fill(tx.sql, table) if first else nullcontext():
        _fill(tx, table, pa.table(columns))


def change_events(tx: Transaction, rows: pa.Table) -> None:
    """`rows` hold an `event_id`, and the columns to set."""
    table = tx.tables.events
    if len(rows):
        with _staged(tx, table, rows) as incoming:
            values = {name: incoming.c[name] for name in rows.column_names if name != "event_id"}
            same = table.c.event_id == incoming.c.event_id
            tx.sql.execute(table.update().where(same).values(values))


def delete_events(tx: Transaction, rows: pa.Table) -> int:
    return delete_rows(tx, tx.tables.events, rows.select(["event_id"]))


def _as_text(sessions: pa.ChunkedArray) -> pa.ChunkedArray:
    coded = pa.types.is_dictionary(sessions.type)
    return sessions.cast(pa.dictionary(pa.int32(), pa.string()) if coded else pa.string())


def _time(tx: Transaction) -> sa.ColumnElement[Any]:
    return tx.db.instant(tx.tables.events.c.happened_at)


def _literal(tx: Transaction, time: datetime) -> sa.ColumnElement[Any]:
    return sa.literal(time if tx.db.arrays else time.isoformat())

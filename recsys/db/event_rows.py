"""Whole rows of `events`, for a load or a mirror to compare and to write."""

from collections.abc import Sequence
from contextlib import nullcontext
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.dataset.coded import decoded
from recsys.dataset.kinds import KINDS
from recsys.db.merging import delete_rows, fill, staged
from recsys.db.transaction import Transaction

FEW_ROWS = 50_000  # whose stored twins are found by the indexes
COLUMNS = (
    *("user_id", "item_id", "kind", "happened_at", "session_id"),
    *("quantity", "value", "event_id", "source"),
)


def stored_events(tx: Transaction, near: pa.Table | None) -> pa.Table:
    """At least those that may be twins of the rows `near`, or else all.

    To read all, other connections share the work, so it must come before any change to the table.
    """
    table = tx.tables.events
    rows = tx.db.bulk.read_columns(tx.sql, table, COLUMNS, _conditions(tx, near))
    places = pc.index_in(rows["kind"], pa.array(KINDS)).cast(pa.int8())
    return rows.set_column(COLUMNS.index("kind"), "kind", places)


def add_events(tx: Transaction, rows: pa.Table, source: str | None, first: bool = False) -> None:
    """`first` says that the schema was made in this transaction, so nobody else can see it."""
    table = tx.tables.events
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    columns["kind"] = _words(rows["kind"].to_numpy(), KINDS)
    coded = pa.types.is_dictionary(rows["session_id"].type)
    text = pa.dictionary(pa.int32(), pa.string()) if coded else pa.string()
    columns["session_id"] = rows["session_id"].cast(text)
    if source:
        columns["source"] = _words(np.zeros(len(rows), np.int8), [source])
    if first and tx.db.arrays and len(rows):  # Postgres's own counting takes a third of the COPY.
        columns["event_id"] = pa.arange(1, len(rows) + 1)
        counter = sa.func.pg_get_serial_sequence(table.name, "event_id")
        tx.sql.execute(sa.select(sa.func.setval(counter, len(rows))))
    with tx.db.first_fill(tx.sql, table) if first else nullcontext():
        fill(tx, table, pa.table(columns))


def change_events(tx: Transaction, ids: pa.ChunkedArray, values: pa.Table) -> None:
    table = tx.tables.events
    with staged(tx, table, values.append_column("event_id", ids)) as incoming:
        update = table.update().where(table.c.event_id == incoming.c.event_id)
        tx.sql.execute(update.values({name: incoming.c[name] for name in values.column_names}))


def delete_events(tx: Transaction, ids: pa.ChunkedArray) -> int:
    return delete_rows(tx, tx.tables.events, pa.table({"event_id": ids}))


def claim_events(tx: Transaction, source: str) -> None:
    table = tx.tables.events
    tx.sql.execute(table.update().where(table.c.source.is_(None)).values(source=source))


def _conditions(tx: Transaction, near: pa.Table | None) -> list[sa.ColumnElement[bool]]:
    """No row meets two of them."""
    if near is None:
        return []
    c, db = tx.tables.events.c, tx.db

    def instant(time: datetime) -> sa.ColumnElement[Any]:
        return db.instant(sa.literal(time if db.arrays else time.isoformat()))

    when: sa.ColumnElement[bool] = c.happened_at.is_(None)
    first, last = pc.min_max(near["happened_at"]).as_py().values()
    if first:
        when |= db.instant(c.happened_at).between(instant(first), instant(last))
    if len(near) > FEW_ROWS:
        return [when.self_group()]
    whose = decoded(near.select(["user_id", "session_id"]))
    users = pc.unique(whose["user_id"]).drop_null().to_pylist()
    guests = pc.unique(whose["session_id"].filter(whose["user_id"].is_null())).cast(pa.string())
    of_guests = c.user_id.is_(None) & db.among(c.session_id, guests.to_pylist())
    return [db.among(c.user_id, users) & when, of_guests & when]


def _words(places: np.ndarray, words: Sequence[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(places, pa.array(words), safe=False)

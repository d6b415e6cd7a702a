"""Many rows into and out of SQLite."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.dataset.coded import Coded
from recsys.db.bulk import Batch, Bulk
from recsys.db.events import adopted_by
from recsys.db.sqlite import inserts, key_ranges
from recsys.db.tables import IsoTime, Tables

ROWS_AT_ONCE = 1 << 13
TIME = pa.timestamp("us", "UTC")


class SqliteBulk(Bulk):
    bytes_at_once = 1 << 20  # since the application cannot write meanwhile
    writers = 1

    def pack(self, table: sa.Table, rows: pa.Table) -> Iterator[Batch]:
        return inserts.pack(table, rows)

    def _insert(self, connection: sa.Connection, target: str, parts: list[Any]) -> None:
        inserts.insert(connection.connection.driver_connection, chain(*parts))

    def read_ratings(self, connection: sa.Connection, table: sa.Table) -> pa.Table:
        return key_ranges.read_all(self.db, connection, key_ranges.of_ratings(table))[0]

    def read_histories(
        self, connection: sa.Connection, tables: Tables, users: Sequence[Any] | None
    ) -> tuple[pa.Table, pa.Table]:
        db, c = self.db, tables.events.c
        readings = key_ranges.of_ratings(tables.ratings), key_ranges.of_events(tables.events)
        if users is None:
            ratings, events = key_ranges.read_all(db, connection, *readings)
        else:
            whose = db.among(c.user_id, users), adopted_by(db, tables.events, users)
            ids = sa.union_all(*(sa.select(c.event_id).where(w).correlate(None) for w in whose))
            rated = db.among(tables.ratings.c.user_id, users)
            ratings = key_ranges.read(db, connection, readings[0], rated)
            events = key_ranges.read(db, connection, readings[1], c.event_id.in_(ids))
        sessions = Coded.of(events["session"]).places.cast(pa.int64())
        return ratings, events.set_column(events.column_names.index("session"), "session", sessions)

    def read_columns(
        self,
        connection: sa.Connection,
        table: sa.Table,
        names: Sequence[str],
        conditions: Sequence[sa.ColumnElement[bool]],
    ) -> pa.Table:
        columns = [table.c[name] for name in names]
        parts = [pa.table([_as_array(column, []) for column in columns], names)]
        for condition in conditions or [sa.true()]:
            cursor = self.db.fetch(connection, sa.select(*columns).where(condition))
            while rows := cursor.fetchmany(ROWS_AT_ONCE):
                arrays = (_as_array(c, [row[at] for row in rows]) for at, c in enumerate(columns))
                parts.append(pa.table(list(arrays), names))
        return pa.concat_tables(parts)

    def _vector_as_sent(self, vector: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
        return sa.func.trim(vector, "[]")

    def _vectors_in(self, sent: Sequence[Any]) -> pa.Array:
        return pc.split_pattern(pa.array(sent), ",").cast(pa.list_(pa.float32()))


def _as_array(column: sa.Column[Any], values: list[Any]) -> pa.Array:
    if isinstance(column.type, sa.DateTime):
        try:
            return pa.array(values, pa.string()).cast(TIME)
        except pa.ArrowInvalid:  # An application may write a time without its zone.
            return pa.array((IsoTime().process_result_value(v, sa.Dialect()) for v in values), TIME)
    if isinstance(column.type, sa.Float):
        return pa.array(values, pa.float32() if isinstance(column.type, sa.REAL) else pa.float64())
    return pa.array(values, pa.int64() if isinstance(column.type, sa.Integer) else pa.string())

"""Many rows into and out of SQLite."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.db.bulk import Batch, Bulk
from recsys.db.sqlite import inserts, user_ranges


class SqliteBulk(Bulk):
    bytes_at_once = 1 << 20  # since the application cannot write meanwhile
    writers = 1

    def pack(self, table: sa.Table, rows: pa.Table) -> Iterator[Batch]:
        return inserts.pack(table, rows)

    def _insert(self, connection: sa.Connection, target: str, parts: list[Any]) -> None:
        inserts.insert(connection.connection.driver_connection, chain(*parts))

    def read_ratings(
        self, connection: sa.Connection, table: sa.Table, users: Sequence[Any] | None
    ) -> pa.Table:
        if users is None:
            return user_ranges.read_all(self.db, connection, table)
        return user_ranges.read(self.db, connection, table, self.db.among(table.c.user_id, users))

    def _vector_as_sent(self, vector: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
        return sa.func.trim(vector, "[]")

    def _vectors_in(self, sent: Sequence[Any]) -> pa.Array:
        return pc.split_pattern(pa.array(sent), ",").cast(pa.list_(pa.float32()))

"""Many rows into and out of SQLite."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from recsys.db.bulk import Batch, Bulk
from recsys.db.sqlite import reading, writing


class SqliteBulk(Bulk):
    bytes_at_once = 1 << 20  # since the application cannot write meanwhile

    def pack(self, table: sa.Table, rows: pa.Table) -> Iterator[Batch]:
        return writing.pack(table, rows)

    def _insert(self, connection: sa.Connection, target: str, parts: list[Any]) -> None:
        writing.insert(connection.connection.driver_connection, chain(*parts))

    def read_ratings(
        self, connection: sa.Connection, table: sa.Table, users: Sequence[Any] | None
    ) -> pa.Table:
        if users is None:
            return reading.read_all(self.db, connection, table)
        return reading.read(self.db, connection, table, self.db.among(table.c.user_id, users))

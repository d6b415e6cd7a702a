"""Many rows into and out of SQLite."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from recsys.db.bulk import Batch, Bulk
from recsys.db.sqlite import reading, writing


class SqliteBulk(Bulk):
    bytes_at_once = 1 << 20  # since the application cannot write meanwhile

    def pack(self, table: sa.Table, rows: pa.Table) -> Iterator[Batch]:
        return writing.pack(table, rows)

    def insert(self, connection: sa.Connection, batches: Iterable[Batch]) -> None:
        driver: Any = connection.connection.driver_connection
        for batch in batches:
            driver.executemany(*batch)

    def read_ratings(
        self, connection: sa.Connection, table: sa.Table, users: Sequence[Any] | None
    ) -> pa.Table:
        if users is None:
            return reading.read_all(self.db, connection, table)
        return reading.read(self.db, connection, table, self.db.among(table.c.user_id, users))

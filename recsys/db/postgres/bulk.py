"""Many rows into and out of Postgres, in its binary formats, with no Python object for a value."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from recsys.db.bulk import Batch, Bulk
from recsys.db.postgres import writing
from recsys.db.postgres.forms import form_of
from recsys.db.postgres.reading import Columns


class PostgresBulk(Bulk):
    bytes_at_once = 1 << 23

    def pack(self, table: sa.Table, rows: pa.Table) -> Iterator[Batch]:
        return writing.pack(table, rows)

    def insert(self, connection: sa.Connection, batches: Iterable[Batch]) -> None:
        """Batches in a row for one table share a COPY, so the server never waits between them."""
        driver: Any = connection.connection.driver_connection
        options = "FORMAT binary, FREEZE" if connection.info.get("first_fill") else "FORMAT binary"
        for statement, alike in groupby(batches, itemgetter(0)):
            with driver.cursor() as cursor, cursor.copy(f"{statement} ({options})") as copy:
                copy.write(writing.HEADER)
                for _, rows in alike:
                    copy.write(memoryview(rows))
                copy.write(writing.TRAILER)

    def read_ratings(
        self, connection: sa.Connection, table: sa.Table, users: Sequence[Any] | None
    ) -> pa.Table:
        driver: Any = connection.connection.driver_connection
        columns = Columns(table.name, "true", {c.name: (c.name, form_of(c.type)) for c in table.c})
        if users is None:
            whole = columns.read_all(self.db, driver)
            return columns.read(driver, ["true"]) if whole is None else whole
        theirs = self.db.among(table.c.user_id, users).compile(connection)
        return columns.read(driver, [str(theirs)], theirs.params)

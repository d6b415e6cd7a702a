"""Many rows into and out of Postgres, in its binary formats, with no Python object for a value."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from recsys.db.bulk import RATING_COLUMNS, Batch, Bulk
from recsys.db.postgres import binary_copy
from recsys.db.postgres.forms import form_of
from recsys.db.postgres.page_ranges import Columns


class PostgresBulk(Bulk):
    bytes_at_once = 1 << 22
    writers = 2

    def pack(self, table: sa.Table, rows: pa.Table) -> Iterator[Batch]:
        return binary_copy.pack(table, rows)

    def _insert(self, connection: sa.Connection, target: str, parts: list[Any]) -> None:
        driver: Any = connection.connection.driver_connection
        options = "FORMAT binary, FREEZE" if connection.info.get("first_fill") else "FORMAT binary"
        with (
            driver.cursor() as cursor,
            cursor.copy(f"COPY {target} FROM STDIN ({options})") as copy,
        ):
            for piece in (binary_copy.HEADER, *parts, binary_copy.TRAILER):
                copy.write(piece)

    def read_ratings(
        self, connection: sa.Connection, table: sa.Table, users: Sequence[Any] | None
    ) -> pa.Table:
        driver: Any = connection.connection.driver_connection
        values = {name: (name, form_of(table.c[name].type)) for name in RATING_COLUMNS}
        columns = Columns(table.name, "true", values)
        if users is None:
            whole = columns.read_all(self.db, driver)
            return columns.read(driver, ["true"]) if whole is None else whole
        theirs = self.db.among(table.c.user_id, users).compile(connection)
        return columns.read(driver, [str(theirs)], theirs.params)

    def _vector_as_sent(self, vector: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
        return sa.func.array_send(vector)

    def _vectors_in(self, sent: Sequence[Any]) -> pa.Array:
        """`array_send` gives five 4-byte words of header, then each number after its length."""
        numbers = np.frombuffer(b"".join(sent), ">f4").reshape(len(sent), -1)[:, 6::2]
        rows = pa.FixedSizeListArray.from_arrays(numbers.astype("f4").ravel(), numbers.shape[1])
        return rows.cast(pa.list_(pa.float32()))

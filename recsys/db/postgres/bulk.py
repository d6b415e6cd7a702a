"""Many rows into and out of Postgres, in its binary formats, with no Python object for a value."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.dataset.coded import Coded
from recsys.db.bulk import RATING_COLUMNS, Batch, Bulk, kinds_by_initial
from recsys.db.events import adopted_by
from recsys.db.postgres import binary_copy
from recsys.db.postgres.forms import FORMS, Form, form_of
from recsys.db.postgres.page_ranges import Columns
from recsys.db.tables import Tables

Condition = sa.ColumnElement[bool]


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

    def read_ratings(self, connection: sa.Connection, table: sa.Table) -> pa.Table:
        return self._read(connection, table, _plain(table, RATING_COLUMNS), ())

    def read_histories(
        self, connection: sa.Connection, tables: Tables, users: Sequence[Any] | None
    ) -> tuple[pa.Table, pa.Table]:
        db, ratings, events = self.db, tables.ratings, tables.events
        rated, done = list[Condition](), list[Condition]()
        if users is not None:
            rated = [db.among(ratings.c.user_id, users)]
            done = [db.among(events.c.user_id, users), adopted_by(db, events, users)]
        values = _plain(events, ("user_id", "item_id", "happened_at", "quantity")) | {
            "session": ("coalesce(hashtextextended(session_id, 0), 0)", FORMS["int8"]),
            "mark": ("event_id << 7 | ascii(kind)", FORMS["int8"]),
        }
        return (
            self._read(connection, ratings, _plain(ratings, RATING_COLUMNS), rated),
            _events_in(self._read(connection, events, values, done)),
        )

    def read_columns(
        self,
        connection: sa.Connection,
        table: sa.Table,
        names: Sequence[str],
        conditions: Sequence[Condition],
    ) -> pa.Table:
        # Under another name, since a dictionary of ids that never repeat would save nothing.
        values = {n.replace("event_id", "row"): v for n, v in _plain(table, names).items()}
        return self._read(connection, table, values, conditions).rename_columns(list(names))

    def _read(
        self,
        connection: sa.Connection,
        table: sa.Table,
        values: Mapping[str, tuple[str, Form]],
        conditions: Sequence[Condition],
    ) -> pa.Table:
        """The rows that meet each of the conditions in turn; all rows if there is none."""
        driver: Any = connection.connection.driver_connection
        columns = Columns(table.name, "true", values)
        if not conditions:
            whole = columns.read_all(self.db, driver)
            return columns.read(driver, ["true"]) if whole is None else whole
        compiled = (condition.compile(connection) for condition in conditions)
        return pa.concat_tables(columns.read(driver, [str(c)], c.params) for c in compiled)

    def _vector_as_sent(self, vector: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
        return sa.func.array_send(vector)

    def _vectors_in(self, sent: Sequence[Any]) -> pa.Array:
        """`array_send` gives five 4-byte words of header, then each number after its length."""
        numbers = np.frombuffer(b"".join(sent), ">f4").reshape(len(sent), -1)[:, 6::2]
        rows = pa.FixedSizeListArray.from_arrays(numbers.astype("f4").ravel(), numbers.shape[1])
        return rows.cast(pa.list_(pa.float32()))


def _plain(table: sa.Table, names: Sequence[str]) -> dict[str, tuple[str, Form]]:
    return {name: (name, form_of(table.c[name].type)) for name in names}


def _events_in(sent: pa.Table) -> pa.Table:
    """In the order of insertion, which the pages lose when they reuse the space of deleted rows."""
    marks = sent["mark"].to_numpy()
    order = np.argsort(marks, kind="stable") if (marks[1:] < marks[:-1]).any() else None
    columns = {
        "user_id": sent["user_id"],
        "item_id": sent["item_id"],
        "kind": kinds_by_initial(marks.astype(np.uint8) & 127),
        "happened_at": sent["happened_at"],
        "session": pc.if_else(pc.equal(sent["session"], 0), None, sent["session"]),
        "quantity": sent["quantity"],
    }
    del sent, marks
    if order is not None:
        for name, column in columns.items():
            shared = Coded.of(column).as_column() if name.endswith("_id") else column
            columns[name] = shared.take(order)
    return pa.table(columns)

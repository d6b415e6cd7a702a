"""Moves many rows at once, as Arrow tables."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import sqlalchemy as sa

if TYPE_CHECKING:
    from recsys.db.database import Database


class Bulk(ABC):
    def __init__(self, database: "Database") -> None:
        self.database = database

    @abstractmethod
    def pack(self, table: sa.Table, rows: pa.Table) -> Iterator[Any]:
        """Batches for `insert`. A list column is an array, a vector, or a ranked list's rows."""

    @abstractmethod
    def insert(self, connection: sa.Connection, batch: Any) -> None: ...

    @abstractmethod
    def read_coded(
        self, connection: sa.Connection, table: sa.Table, where: sa.ColumnElement[bool] | None
    ) -> pa.Table:
        """Ratings, with ids dictionary-encoded. Given a `where`, any selectable will do."""

    def read_ratings(
        self, connection: sa.Connection, table: sa.Table, where: sa.ColumnElement[bool] | None
    ) -> pa.Table:
        """The same, with plain ids."""
        coded = self.read_coded(connection, table, where)
        return coded.cast(
            pa.schema({f.name: getattr(f.type, "value_type", f.type) for f in coded.schema})
        )

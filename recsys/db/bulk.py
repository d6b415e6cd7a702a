"""Moves many rows at once, as Arrow tables."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from recsys.compute.blocks import map_blocks
from recsys.dataset.kinds import KINDS
from recsys.db.database import Database
from recsys.db.tables import Tables

Batch = tuple[str, Any]  # where the rows go, and the rows as the driver takes them
RATING_COLUMNS = "user_id", "item_id", "rating", "rated_at"
MOST_READERS = 4
VECTORS_AT_ONCE = 10_000


class Bulk(ABC):
    bytes_at_once: int  # of Arrow rows, in one transaction of a run's results
    writers: int  # such transactions at a time

    def __init__(self, db: Database) -> None:
        self.db = db

    @abstractmethod
    def pack(self, table: sa.Table, rows: pa.Table) -> Iterator[Batch]:
        """Batches for `insert`. A list column is an array, a vector, or a ranked list's rows."""

    def insert(self, connection: sa.Connection, batches: Iterable[Batch]) -> None:
        for target, alike in groupby(sorted(batches, key=itemgetter(0)), itemgetter(0)):
            self._insert(connection, target, [rows for _, rows in alike])

    @abstractmethod
    def _insert(self, connection: sa.Connection, target: str, parts: list[Any]) -> None: ...

    @abstractmethod
    def read_ratings(self, connection: sa.Connection, table: sa.Table) -> pa.Table:
        """The columns of `RATING_COLUMNS`. `Inputs.ratings` says when it may be called."""

    @abstractmethod
    def read_histories(
        self, connection: sa.Connection, tables: Tables, users: Sequence[Any] | None
    ) -> tuple[pa.Table, pa.Table]:
        """The ratings and the events of `Histories`, of some users or all."""

    @abstractmethod
    def read_columns(
        self,
        connection: sa.Connection,
        table: sa.Table,
        names: Sequence[str],
        conditions: Sequence[sa.ColumnElement[bool]],
    ) -> pa.Table:
        """Exactly as stored, of the rows that meet each condition in turn; with none, of all."""

    def read_vectors(self, connection: sa.Connection, query: sa.Select[Any]) -> pa.Table:
        """From a query of an id and a vector, with no Python object for a number."""
        ids, vectors = query.selected_columns
        query = query.with_only_columns(ids, self._vector_as_sent(vectors))
        found = connection.execute(query, execution_options={"yield_per": VECTORS_AT_ONCE})

        def parse(rows: Sequence[Any]) -> pa.Table:
            owners, sent = zip(*rows, strict=True)
            return pa.table({ids.name: owners, vectors.name: self._vectors_in(sent)})

        return pa.concat_tables(map_blocks(parse, found.partitions()))

    @abstractmethod
    def _vector_as_sent(self, vector: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]: ...

    @abstractmethod
    def _vectors_in(self, sent: Sequence[Any]) -> pa.Array:
        """Lists of float32, all of one length."""


def kinds_by_initial(initials: np.ndarray) -> pa.Array:
    """Each kind's place in `KINDS`, from the code of its first letter, which is quick to send."""
    places = np.zeros(128, np.int8)
    places[[ord(kind[0]) for kind in KINDS]] = range(len(KINDS))
    return pa.array(places[initials])

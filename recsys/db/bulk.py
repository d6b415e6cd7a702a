"""Moves many rows at once, as Arrow tables."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from queue import SimpleQueue
from typing import Any, TypeVar

import pyarrow as pa
import sqlalchemy as sa

from recsys.blocks import map_blocks
from recsys.db.database import Database

Block = TypeVar("Block")
Batch = tuple[str, Any]  # where the rows go, and the rows as the driver takes them
MOST_READERS = 4


class Bulk(ABC):
    bytes_at_once: int  # of Arrow rows, in one transaction of a run's results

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
    def read_ratings(
        self, connection: sa.Connection, table: sa.Table, users: Sequence[Any] | None
    ) -> pa.Table:
        """Of some users or all, with ids dictionary-encoded.

        It must be the transaction's first read, so that other connections can share the work.
        """


def read_blocks(
    readers: Sequence[Any], read: Callable[[Any, Block], pa.Table], blocks: Iterable[Block]
) -> pa.Table:
    """Each block by whichever of the connections is free."""
    free: SimpleQueue[Any] = SimpleQueue()
    for reader in readers:
        free.put(reader)

    def work(block: Block) -> pa.Table:
        reader = free.get()
        try:
            return read(reader, block)
        finally:
            free.put(reader)

    return pa.concat_tables(map_blocks(work, blocks, len(readers)))

"""Writes a run's results, and reads its models back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import sqlalchemy as sa

from recsys.db import runs
from recsys.db.database import Duplicate
from recsys.db.leases import Lease
from recsys.db.store import Store

if TYPE_CHECKING:
    import pyarrow as pa

    from recsys.db.bulk import Batch

Rows: TypeAlias = Sequence[tuple[str, "pa.Table"]]  # each for the table of that name
PART_BYTES = 16 << 20
MOST_PACKERS = 3  # enough to keep the writers busy


def pack(store: Store, run_id: int, rows: Rows, fresh: bool = False) -> list["Batch"]:
    """Batches, ready to insert."""
    import pyarrow as pa

    batches: list[Batch] = []
    for name, part in rows:
        table = store.tables[name]
        for column, value in {"run_id": run_id, "fresh": fresh, "replaced": False}.items():
            if column in table.c:
                part = part.append_column(column, pa.repeat(value, len(part)))
        batches += store.bulk.pack(table, part)
    return batches


def write(lease: Lease, run_id: int, blocks: Iterable[Rows]) -> None:
    """Add to a run that is not live yet, in short transactions, while the next are packed."""
    from recsys.compute.blocks import each_block

    store = lease.store
    each_block(partial(_commit, lease), _groups(store, run_id, blocks), store.bulk.writers)


def _commit(lease: Lease, batches: list["Batch"]) -> None:
    """A repeated attempt finds its keys taken if the first one committed after all."""
    attempts = 0

    def add(connection: sa.Connection) -> None:
        nonlocal attempts
        attempts += 1
        lease.store.bulk.insert(connection, batches)
        lease.confirm(connection)

    try:
        lease.store.db.write(add)
    except Duplicate:
        if attempts == 1:
            raise


def _groups(store: Store, run_id: int, blocks: Iterable[Rows]) -> Iterator[list["Batch"]]:
    """The batches of each transaction."""
    from recsys.compute.blocks import map_blocks

    def packed(rows: Rows) -> tuple[list["Batch"], int]:
        return pack(store, run_id, rows), sum(part.nbytes for _, part in rows)

    group, size = list["Batch"](), 0
    for batches, more in map_blocks(packed, blocks, MOST_PACKERS):
        group, size = group + batches, size + more
        if size >= store.bulk.bytes_at_once:
            yield group
            group, size = [], 0
    if group:
        yield group


def note(
    lease: Lease, run_id: int, metrics: Sequence[Mapping[str, Any]] = (), **facts: Any
) -> None:
    """Add to a run's record."""

    def add(connection: sa.Connection) -> None:
        runs.note(lease.store, connection, run_id, **facts)
        runs.note_metrics(lease.store, connection, run_id, metrics)
        lease.confirm(connection)

    lease.store.db.write(add)


def replace(
    store: Store,
    connection: sa.Connection,
    run_id: int,
    users: Sequence[Any],
    batches: list["Batch"],
) -> None:
    """Give these users new results, or none. The lists of `train` stay, out of sight."""
    for table in store.tables.per_user:
        own = table.c.run_id == run_id, store.db.among(table.c.user_id, users)
        if table is store.tables.lists:
            connection.execute(table.delete().where(*own, table.c.fresh))
            connection.execute(table.update().where(*own, ~table.c.replaced).values(replaced=True))
        else:
            connection.execute(table.delete().where(*own))
    store.bulk.insert(connection, batches)


def model_rows(data: bytes) -> Iterator[tuple[str, "pa.Table"]]:
    import pyarrow as pa

    for part, first in enumerate(range(0, len(data), PART_BYTES)):
        yield "run_models", pa.table({"part": [part], "data": [data[first : first + PART_BYTES]]})


def read_models(store: Store, connection: sa.Connection, run_id: int) -> bytes:
    """Empty if the run has none yet."""
    c = store.tables.models.c
    query = sa.select(c.data).where(c.run_id == run_id).order_by(c.part)
    return b"".join(part for (part,) in store.db.fetch(connection, query))


def rewrite_models(store: Store, connection: sa.Connection, run_id: int, data: bytes) -> None:
    models = store.tables.models
    connection.execute(models.delete().where(models.c.run_id == run_id))
    store.bulk.insert(connection, pack(store, run_id, list(model_rows(data))))

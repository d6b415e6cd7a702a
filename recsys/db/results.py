"""Writes a run's results, and reads its models back."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import sqlalchemy as sa

from recsys.db import runs
from recsys.db.database import Duplicate
from recsys.db.leases import Lease
from recsys.db.store import Store

if TYPE_CHECKING:
    import pyarrow as pa

Rows: TypeAlias = Sequence[tuple[str, "pa.Table"]]  # each for the table of that name
PART_BYTES = 16 << 20


def pack(store: Store, run_id: int, rows: Rows, constants: Mapping[str, Any] = {}) -> list[Any]:
    """Batches, ready to insert. Each of `constants` fills its column in the tables that have it."""
    import pyarrow as pa

    batches: list[Any] = []
    for name, part in rows:
        table = store.tables[name]
        for column, value in {"run_id": run_id, **constants}.items():
            if column in table.c:
                part = part.append_column(column, pa.repeat(value, len(part)))
        batches += store.db.bulk.pack(table, part)
    return batches


def write(lease: Lease, run_id: int, rows: Rows) -> None:
    """Add to a run that is not live yet, in one short transaction."""
    batches = pack(lease.store, run_id, rows, {"fresh": False, "replaced": False})

    def add(connection: sa.Connection) -> None:
        for batch in batches:
            lease.store.db.bulk.insert(connection, batch)
        lease.confirm(connection)

    _write_once(lease.store, add)


def note(
    lease: Lease, run_id: int, metrics: Sequence[Mapping[str, Any]] = (), **facts: Any
) -> None:
    """Add to a run's record."""

    def add(connection: sa.Connection) -> None:
        runs.note(lease.store, connection, run_id, **facts)
        runs.note_metrics(lease.store, connection, run_id, metrics)
        lease.confirm(connection)

    lease.store.db.write(add)


def pack_fresh(store: Store, run_id: int, rows: Rows) -> list[Any]:
    return pack(store, run_id, rows, {"fresh": True, "replaced": False})


def replace(
    store: Store, connection: sa.Connection, run_id: int, users: Sequence[Any], batches: list[Any]
) -> None:
    """Give these users new results, or none. The lists of `train` stay, out of sight."""
    for table in store.tables.per_user:
        own = table.c.run_id == run_id, store.db.among(table.c.user_id, users)
        if table is store.tables.lists:
            connection.execute(table.delete().where(*own, table.c.fresh))
            connection.execute(table.update().where(*own, ~table.c.replaced).values(replaced=True))
        else:
            connection.execute(table.delete().where(*own))
    for batch in batches:
        store.db.bulk.insert(connection, batch)


def model_parts(data: bytes) -> list["pa.Table"]:
    import pyarrow as pa

    pieces = (data[first : first + PART_BYTES] for first in range(0, len(data), PART_BYTES))
    return [pa.table({"part": [part], "data": [piece]}) for part, piece in enumerate(pieces)]


def write_models(lease: Lease, run_id: int, data: bytes) -> None:
    write(lease, run_id, [(lease.store.tables.models.name, part) for part in model_parts(data)])


def read_models(store: Store, connection: sa.Connection, run_id: int) -> bytes:
    """Empty if the run has none yet."""
    c = store.tables.models.c
    query = sa.select(c.data).where(c.run_id == run_id).order_by(c.part)
    return b"".join(part for (part,) in store.db.fetch(connection, query))


def rewrite_models(store: Store, connection: sa.Connection, run_id: int, data: bytes) -> None:
    models = store.tables.models
    connection.execute(models.delete().where(models.c.run_id == run_id))
    for batch in pack(store, run_id, [(models.name, part) for part in model_parts(data)]):
        store.db.bulk.insert(connection, batch)


def _write_once(store: Store, add: Any) -> None:
    """A repeated attempt finds its keys taken if the first one committed after all."""
    attempts = 0

    def counted(connection: sa.Connection) -> None:
        nonlocal attempts
        attempts += 1
        add(connection)

    try:
        store.db.write(counted)
    except Duplicate:
        if attempts == 1:
            raise

"""Reads and writes the record of which ratings the mirror brought."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.db.transaction import Transaction

ROWS_AT_ONCE = 4096
# Scattered changes log a whole page each, unless the server compresses those. This asks it to.
COMPRESS_PAGES = """
    SELECT set_config(name, method, true)
    FROM pg_settings, unnest(enumvals) AS method
    WHERE name = 'wal_compression' AND setting = 'off' AND method = 'zstd'
      AND has_parameter_privilege(name, 'SET')
"""


@contextmanager
def writing_as_mirror(
    tx: Transaction, users: Sequence[Any] | None
) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Triggers note each mirrored rating that someone else changes. This yields the users and
    items of those notes, for these users or all, and deletes them. Writes within make no notes.
    """
    table = tx.tables.mirror_disowned
    taking = table.delete().where(_of_users(tx, table, users))
    if tx.db.arrays:
        tx.sql.exec_driver_sql("SET LOCAL recsys.mirroring = on")
        pairs = tx.sql.execute(taking.returning(table.c.user_id, table.c.item_id)).all()
    else:
        pairs = tx.sql.execute(table.select().where(_of_users(tx, table, users))).all()
    yield (
        id_array(tx, "user_id", [p[0] for p in pairs]),
        id_array(tx, "item_id", [p[1] for p in pairs]),
    )
    if not tx.db.arrays:  # Its triggers cannot tell who writes, but nobody else has.
        tx.sql.execute(taking)


def compress_logged_pages(tx: Transaction) -> None:
    if tx.db.arrays and (tx.sql.dialect.server_version_info or ()) >= (15,):
        tx.sql.exec_driver_sql(COMPRESS_PAGES)


def read_fingerprints(tx: Transaction, users: Sequence[Any] | None) -> pa.Table:
    table = tx.tables.mirror_ledger
    owner = table.c.user_id
    owners = sa.cast(owner, sa.Text) if tx.id_types["user_id"] == "uuid" else owner
    query: Any = sa.select(owners, table.c.entries).where(_of_users(tx, table, users))
    with closing(tx.db.fetch(tx.sql, query)) as cursor:
        rows = cursor.fetchall()
    entries = pa.array([row[1] for row in rows], pa.large_binary())
    return pa.table(
        {"user_id": id_array(tx, "user_id", [row[0] for row in rows]), "entries": entries}
    )


def clear_fingerprints(tx: Transaction, users: Sequence[Any] | None) -> None:
    table = tx.tables.mirror_ledger
    tx.sql.execute(table.delete().where(_of_users(tx, table, users)))


def add_fingerprints(tx: Transaction, users: pa.Array, entries: pa.Array) -> None:
    for first in range(0, len(users), ROWS_AT_ONCE):
        part = slice(first, first + ROWS_AT_ONCE)
        # A slice of large binary is cast only if its offsets, not just its size, are small.
        rows = {"user_id": users[part], "entries": pa.concat_arrays([entries[part]])}
        tx.insert(tx.tables.mirror_ledger, pa.table(rows))


def coded_items(tx: Transaction, items: pa.Array) -> pa.Array:
    """Every item that has a code, at the place of that code. `items` get one if they had none."""
    table = tx.tables.mirror_item_codes
    stored = tx.sql.scalars(sa.select(table.c.item_id).order_by(table.c.code)).all()
    known = id_array(tx, "item_id", stored)
    new = items.filter(pc.invert(pc.is_in(items, known)))
    codes = pa.arange(len(known), len(known) + len(new))
    tx.insert(table, pa.table({"item_id": new, "code": codes}))
    return pa.concat_arrays([known, new])


def _of_users(
    tx: Transaction, table: sa.Table, users: Sequence[Any] | None
) -> sa.ColumnElement[bool]:
    return sa.true() if users is None else tx.db.among(table.c.user_id, users)


def id_array(tx: Transaction, column: str, ids: Sequence[Any]) -> pa.Array:
    numbers = tx.id_types[column] in ("integer", "bigint")
    return pa.array(ids, pa.int64() if numbers else pa.string())

"""Reads and writes the mirror's records: of its sources, and of the rows that it brought."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.db.merging import Tally, merge
from recsys.db.transaction import Transaction
from recsys.mirroring.source import Mark

LEDGER_ROWS_AT_ONCE = 4096
# Scattered changes log a whole page each, unless the server compresses those. This asks it to.
COMPRESS_PAGES = """
    SELECT set_config(name, method, true)
    FROM pg_settings, unnest(enumvals) AS method
    WHERE name = 'wal_compression' AND setting = 'off' AND method = 'zstd'
      AND has_parameter_privilege(name, 'SET')
"""


@dataclass(frozen=True)
class Progress:
    """How much a source held at the last whole mirror, and how far it has been read since."""

    row_count: int
    newest_column: str | None = None
    newest: Mark | None = None


def read_progress(tx: Transaction) -> dict[str, Progress]:
    rows = tx.sql.execute(tx.tables.mirror_sources.select())
    return {name: Progress(count, column, json.loads(mark)) for name, count, column, mark in rows}


def write_progress(tx: Transaction, progress: Mapping[str, Progress]) -> None:
    table = tx.tables.mirror_sources
    tx.sql.execute(table.delete())
    for name, known in progress.items():
        values = vars(known) | {"name": name, "newest": json.dumps(known.newest)}
        tx.sql.execute(table.insert().values(values))


@contextmanager
def claiming(tx: Transaction, users: Sequence[Any] | None) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Yields the pairs that others have changed, of these users or of all, and forgets them.

    What is written within is not noted as such a change.
    """
    table = tx.tables.mirror_disowned
    taking = table.delete().where(_of_users(tx, table, users))
    if tx.db.arrays:
        tx.sql.exec_driver_sql("SET LOCAL recsys.mirroring = on")
    pairs = tx.sql.execute(taking.returning(table)).all()
    yield (
        _ids(tx, "user_id", [p[0] for p in pairs]),
        _ids(tx, "item_id", [p[1] for p in pairs]),
    )
    if not tx.db.arrays:  # Its triggers cannot tell who writes, but nobody else has.
        tx.sql.execute(taking)


def spare_the_log(tx: Transaction) -> None:
    if tx.db.arrays and (tx.sql.dialect.server_version_info or ()) >= (15,):
        tx.sql.exec_driver_sql(COMPRESS_PAGES)


def read_ledger(tx: Transaction, users: Sequence[Any] | None) -> pa.Table:
    table = tx.tables.mirror_ledger
    owner = table.c.user_id
    owners = sa.cast(owner, sa.Text) if tx.id_types["user_id"] == "uuid" else owner
    query: Any = sa.select(owners, table.c.entries).where(_of_users(tx, table, users))
    with closing(tx.db.fetch(tx.sql, query)) as cursor:
        rows = cursor.fetchall()
    entries = pa.array([row[1] for row in rows], pa.large_binary())
    return pa.table({"user_id": _ids(tx, "user_id", [row[0] for row in rows]), "entries": entries})


def clear_ledger(tx: Transaction, users: Sequence[Any] | None) -> None:
    table = tx.tables.mirror_ledger
    tx.sql.execute(table.delete().where(_of_users(tx, table, users)))


def extend_ledger(tx: Transaction, users: pa.Array, entries: pa.Array) -> None:
    for first in range(0, len(users), LEDGER_ROWS_AT_ONCE):
        part = slice(first, first + LEDGER_ROWS_AT_ONCE)
        # A slice of large binary is cast only if its offsets, not just its size, are small.
        rows = {"user_id": users[part], "entries": pa.concat_arrays([entries[part]])}
        tx.insert(tx.tables.mirror_ledger, pa.table(rows))


def coded_items(tx: Transaction, items: pa.Array) -> pa.Array:
    """Every item that has a code, at the place of that code. `items` get one if they had none."""
    table = tx.tables.mirror_item_codes
    stored = tx.sql.scalars(sa.select(table.c.item_id).order_by(table.c.code)).all()
    known = _ids(tx, "item_id", stored)
    new = items.filter(pc.invert(pc.is_in(items, known)))
    codes = pa.arange(len(known), len(known) + len(new))
    tx.insert(table, pa.table({"item_id": new, "code": codes}))
    return pa.concat_arrays([known, new])


def mirror_catalogue(tx: Transaction, name: str, rows: pa.Table, replace: bool) -> Tally:
    """Merge into a table about items, and delete those rows that an earlier mirror added."""
    table = tx.tables[name]
    record, keys = tx.tables.mirror_catalogue, table.primary_key.columns.keys()
    of_table = record.c.table_name == table.name
    stored = set(map(tuple, tx.sql.execute(sa.select(*table.c[*keys]))))
    ours = set(map(tuple, tx.sql.execute(sa.select(*record.c[*keys]).where(of_table))))
    given = zip(*(rows[key].to_pylist() for key in keys), strict=True)
    brought = pa.array([replace or row in ours or row not in stored for row in given], pa.bool_())

    recorded = sa.exists().where(of_table, *(record.c[key] == table.c[key] for key in keys))
    tally = merge(tx, table, rows, replace or recorded)
    claims = rows.select(keys).filter(brought)
    for column, value in {"table_name": table.name, "category": ""}.items():
        if column not in keys:
            claims = claims.append_column(column, pa.repeat(value, len(claims)))
    merge(tx, record, claims, of_table)
    return tally


def _of_users(
    tx: Transaction, table: sa.Table, users: Sequence[Any] | None
) -> sa.ColumnElement[bool]:
    return sa.true() if users is None else tx.db.among(table.c.user_id, users)


def _ids(tx: Transaction, column: str, ids: Sequence[Any]) -> pa.Array:
    numbers = tx.id_types[column] in ("integer", "bigint")
    return pa.array(ids, pa.int64() if numbers else pa.string())

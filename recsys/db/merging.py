"""Merges incoming rows into the tables that users may write. Only differences are written."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from numpy.typing import NDArray

from recsys.compute.blocks import map_blocks, row_blocks
from recsys.dataset.coded import decoded
from recsys.db.transaction import Transaction
from recsys.progress import stage

ROWS_AT_ONCE = 1 << 17
FEW_ROWS = 1000
VALUES = ("rating", "rated_at")


@dataclass(frozen=True)
class Tally:
    added: int = 0
    changed: int = 0
    unchanged: int = 0
    deleted: int = 0

    def __str__(self) -> str:
        counts = {kind: n for kind, n in vars(self).items() if n or kind != "deleted"}
        return ", ".join(f"{n:,} {kind}" for kind, n in counts.items())


def first_ratings(tx: Transaction, ratings: pa.Table) -> Tally:
    """Into a schema that was made in this transaction, so that nobody else can see it."""
    with tx.db.first_fill(tx.sql, tx.tables.ratings):
        fill(tx, tx.tables.ratings, ratings)
    return Tally(added=len(ratings))


def holds_up_to(tx: Transaction, most: int, table: str = "ratings") -> bool:
    """Whether the table has no more rows than that. It counts no further."""
    beyond = sa.select(sa.literal(1)).select_from(tx.tables[table]).offset(most).limit(1)
    return tx.sql.scalar(beyond) is None


def merge_ratings(
    tx: Transaction, ratings: pa.Table, overwrite: bool, delete: bool = False
) -> Tally:
    """Without `overwrite`, a row has to beat the stored one. `delete` removes all other rows."""
    return merge(tx, tx.tables.ratings, ratings, delete, contest=not overwrite)


def offer_ratings(tx: Transaction, ratings: pa.Table) -> tuple[NDArray[np.bool_], Tally]:
    """Merge the rows that beat the stored ones, or have no rival, and say which those were."""
    table, taken = tx.tables.ratings, np.ones(len(ratings), bool)
    if not len(ratings):
        return taken, Tally()
    with staged(tx, table, ratings.append_column("place", pa.arange(0, len(ratings)))) as incoming:
        lost = _same(table, incoming), ~_replaces(tx, table, incoming, VALUES, contest=True)
        taken[tx.sql.scalars(sa.select(incoming.c.place).where(*lost)).all()] = False
        if not taken.any():
            return taken, Tally(unchanged=len(ratings))
        return taken, _apply(tx, table, incoming, ratings, contest=True)


def delete_ratings(tx: Transaction, pairs: pa.Table) -> int:
    return delete_rows(tx, tx.tables.ratings, pairs)


def delete_rows(tx: Transaction, table: sa.Table, keys: pa.Table) -> int:
    if not len(keys):
        return 0
    with staged(tx, table, keys) as incoming:
        listed = sa.tuple_(*table.c[*keys.column_names]).in_(incoming.select())
        return tx.sql.execute(table.delete().where(listed)).rowcount


def merge_items(tx: Transaction, items: pa.Table, replace: bool) -> Tally:
    """A column that `items` lacks is left as it is."""
    t, described = tx.tables, [name for name in items.column_names if name != "categories"]
    tally = merge(tx, t.items, items.select(described), replace)
    if "categories" in items.column_names:
        pairs = category_pairs(items)
        named = tx.db.among(t.item_categories.c.item_id, items["item_id"].to_pylist())
        merge(tx, t.item_categories, pairs, sa.true() if replace else named)
    return tally


def category_pairs(items: pa.Table) -> pa.Table:
    owners = items["item_id"].take(pc.list_parent_indices(items["categories"]))
    return pa.table({"item_id": owners, "category": pc.list_flatten(items["categories"])})


def merge(
    tx: Transaction,
    table: sa.Table,
    rows: pa.Table,
    delete: bool | sa.ColumnElement[bool] = False,
    contest: bool = False,
) -> Tally:
    """`rows` hold each key once. `delete` says which stored rows go if they are not among them.

    In a `contest`, which is for ratings, a row has to beat the stored one.
    """
    if not len(rows) and delete is False:
        return Tally()
    with staged(tx, table, rows) as incoming:
        deleted = 0
        if delete is not False:
            absent = ~sa.exists().where(_same(table, incoming))
            deleted = tx.sql.execute(
                table.delete().where(absent, sa.true() if delete is True else delete)
            ).rowcount
        tally = _apply(tx, table, incoming, rows, contest)
    return Tally(tally.added, tally.changed, tally.unchanged, deleted)


@contextmanager
def staged(tx: Transaction, like: sa.Table, rows: pa.Table) -> Iterator[sa.FromClause]:
    """The rows as something to select from. After an error, the rollback removes a scratch table.

    SQLite always takes one, since its temporary tables are no part of the database's file.
    """
    types = {n: like.c[n].type if n in like.c else sa.BigInteger() for n in rows.column_names}
    if tx.db.arrays and not tx.may_run_ddl:
        arrays = (sa.literal(rows[n].to_pylist(), sa.ARRAY(kind)) for n, kind in types.items())
        columns = (sa.column(name, kind) for name, kind in types.items())
        yield sa.func.unnest(*arrays).table_valued(*columns).render_derived("incoming")
        return
    table = tx.db.scratch_table(f"incoming_{like.name}", *map(sa.Column, types, types.values()))
    table.create(tx.sql)
    fill(tx, table, rows, like.name)
    if not tx.db.arrays:  # SQLite has no hash join
        sa.Index(f"{table.name}_key", *table.c[*like.primary_key.columns.keys()]).create(tx.sql)
    tx.db.analyse(tx.sql, [table])
    yield table
    table.drop(tx.sql)


def _apply(
    tx: Transaction, table: sa.Table, incoming: sa.FromClause, rows: pa.Table, contest: bool
) -> Tally:
    """Update and insert. `incoming` holds `rows`."""
    same, keys, changed = _same(table, incoming), table.primary_key.columns.keys(), 0
    if values := [name for name in rows.column_names if name not in keys]:
        update = table.update().where(same, _replaces(tx, table, incoming, values, contest))
        changed = tx.sql.execute(update.values({v: incoming.c[v] for v in values})).rowcount
    # Leaving out stored keys first is faster. But Postgres would scan a table that is nearly empty
    # anew for each row, while the insert makes it grow.
    unstored = sa.true() if holds_up_to(tx, FEW_ROWS, table.name) else ~sa.exists().where(same)
    new = sa.select(*incoming.c[*rows.column_names]).where(unstored)
    insert = tx.db.upsert(table).from_select(rows.column_names, new).on_conflict_do_nothing()
    added = tx.sql.execute(insert.execution_options(preserve_rowcount=True)).rowcount
    return Tally(added, changed, len(rows) - added - changed)


def _same(stored: sa.Table, incoming: sa.FromClause) -> sa.ColumnElement[bool]:
    return sa.and_(*(key == incoming.c[key.name] for key in stored.primary_key.columns))


def _replaces(
    tx: Transaction, stored: sa.Table, incoming: sa.FromClause, values: Sequence[str], contest: bool
) -> sa.ColumnElement[bool]:
    """Whether the incoming row differs, and wins any contest: a rating beats no rating; then the
    newer wins; then the one loaded last."""

    def value(row: sa.FromClause, name: str) -> sa.ColumnElement[Any]:
        is_time = isinstance(stored.c[name].type, sa.DateTime)
        return tx.db.instant(row.c[name]) if is_time else row.c[name]

    differs = sa.or_(*(value(stored, v).is_distinct_from(value(incoming, v)) for v in values))
    if not contest:
        return differs
    older = value(incoming, "rated_at") < value(stored, "rated_at")
    alike = incoming.c.rating.is_(None) == stored.c.rating.is_(None)
    return differs & sa.case((alike, older.is_not(True)), else_=stored.c.rating.is_(None))


def fill(tx: Transaction, table: sa.Table, rows: pa.Table, name: str = "") -> None:
    """The next rows are encoded while the database takes these."""
    bulk = tx.db.bulk
    blocks = row_blocks(len(rows), ROWS_AT_ONCE)
    with stage(f"Writing {name or table.name}".replace("_", " "), len(blocks)) as writing:
        for batches in map_blocks(lambda at: list(bulk.pack(table, decoded(rows[at]))), blocks):
            bulk.insert(tx.sql, batches)
            writing.advance()

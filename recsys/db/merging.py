"""Merges incoming rows into the tables that users may write. Only differences are written."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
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
VALUES = ("rating", "rated_at")
Condition = Callable[[sa.Table, sa.Table], sa.ColumnElement[bool]]  # of stored and incoming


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
        _fill(tx, tx.tables.ratings, ratings)
    return Tally(added=len(ratings))


def holds_up_to(tx: Transaction, most: int) -> bool:
    """Whether no more ratings than that are stored. It counts no further."""
    beyond = sa.select(sa.literal(1)).select_from(tx.tables.ratings).offset(most).limit(1)
    return tx.sql.scalar(beyond) is None


def merge_ratings(
    tx: Transaction,
    ratings: pa.Table,
    overwrite: bool,
    delete: bool = False,
) -> Tally:
    """Without `overwrite`, a row has to beat the stored one. `delete` removes all other rows."""
    wins = None if overwrite else partial(_wins, tx)
    return merge(tx, tx.tables.ratings, ratings, delete, wins)


def offer_ratings(
    tx: Transaction, ratings: pa.Table, overwrite: bool = False
) -> tuple[NDArray[np.bool_], Tally]:
    """Merge, and say which rows were taken: not those that lose to a stored row, or equal it.

    With `overwrite`, all are.
    """
    table, taken = tx.tables.ratings, np.ones(len(ratings), bool)
    if not len(ratings):
        return taken, Tally()
    if overwrite:
        return taken, merge_ratings(tx, ratings, overwrite)
    numbered = ratings.append_column("place", pa.arange(0, len(ratings)))
    with staged(tx, table, numbered) as incoming:
        differs = sa.or_(*(_differs(tx, table.c[v], incoming.c[v]) for v in VALUES))
        lost = _same(table, incoming), ~(differs & _wins(tx, table, incoming))
        taken[tx.sql.scalars(sa.select(incoming.c.place).where(*lost)).all()] = False
        if not taken.any():
            return taken, Tally(unchanged=len(ratings))
        return taken, _apply(tx, table, incoming, ratings, partial(_wins, tx))


def delete_ratings(tx: Transaction, pairs: pa.Table) -> int:
    table = tx.tables.ratings
    if not len(pairs):
        return 0
    with staged(tx, table, pairs) as incoming:
        listed = sa.tuple_(table.c.user_id, table.c.item_id).in_(incoming.select())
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
    delete: bool | sa.ColumnElement[bool],
    wins: Condition | None = None,
) -> Tally:
    """`rows` hold each key once. `delete` says which stored rows go if they are not among them."""
    with staged(tx, table, rows) as incoming:
        deleted = 0
        if delete is not False:
            absent = ~sa.exists().where(_same(table, incoming))
            deleted = tx.sql.execute(
                table.delete().where(absent, sa.true() if delete is True else delete)
            ).rowcount
        tally = _apply(tx, table, incoming, rows, wins)
    return Tally(tally.added, tally.changed, tally.unchanged, deleted)


@contextmanager
def staged(tx: Transaction, like: sa.Table, rows: pa.Table) -> Iterator[sa.Table]:
    """The rows as a scratch table. After an error, the rollback removes it."""
    types = {column.name: column.type for column in like.c}
    columns = (sa.Column(name, types.get(name, sa.BigInteger())) for name in rows.column_names)
    table = tx.db.scratch_table(f"incoming_{like.name}", *columns)
    table.create(tx.sql)
    _fill(tx, table, rows, like.name)
    if not tx.db.arrays:  # SQLite has no hash join
        sa.Index(f"{table.name}_key", *table.c[*like.primary_key.columns.keys()]).create(tx.sql)
    tx.db.analyse(tx.sql, [table])
    yield table
    table.drop(tx.sql)


def _apply(
    tx: Transaction,
    table: sa.Table,
    incoming: sa.Table,
    rows: pa.Table,
    wins: Condition | None,
) -> Tally:
    """Update and insert. `incoming` holds `rows`."""
    same, keys, changed = _same(table, incoming), table.primary_key.columns.keys(), 0
    if values := [name for name in rows.column_names if name not in keys]:
        differs = sa.or_(*(_differs(tx, table.c[v], incoming.c[v]) for v in values))
        update = table.update().where(same, differs, wins(table, incoming) if wins else sa.true())
        changed = tx.sql.execute(update.values({v: incoming.c[v] for v in values})).rowcount
    new = sa.select(*incoming.c[*rows.column_names]).where(~sa.exists().where(same))
    insert = tx.db.upsert(table).from_select(rows.column_names, new).on_conflict_do_nothing()
    added = tx.sql.execute(insert.execution_options(preserve_rowcount=True)).rowcount
    return Tally(added, changed, len(rows) - added - changed)


def _same(stored: sa.Table, incoming: sa.Table) -> sa.ColumnElement[bool]:
    return sa.and_(*(key == incoming.c[key.name] for key in stored.primary_key.columns))


def _wins(tx: Transaction, stored: sa.Table, incoming: sa.Table) -> sa.ColumnElement[bool]:
    """A rating beats no rating; then the newer wins; then the one loaded last."""
    older = tx.db.instant(incoming.c.rated_at) < tx.db.instant(stored.c.rated_at)
    alike = incoming.c.rating.is_(None) == stored.c.rating.is_(None)
    return sa.case((alike, older.is_not(True)), else_=stored.c.rating.is_(None))


def _differs(
    tx: Transaction, stored: sa.Column[Any], incoming: sa.Column[Any]
) -> sa.ColumnElement[bool]:
    if isinstance(stored.type, sa.DateTime):
        return tx.db.instant(stored).is_distinct_from(tx.db.instant(incoming))
    return stored.is_distinct_from(incoming)


def _fill(tx: Transaction, table: sa.Table, rows: pa.Table, name: str = "") -> None:
    """The next rows are encoded while the database takes these."""
    bulk = tx.db.bulk
    blocks = row_blocks(len(rows), ROWS_AT_ONCE)
    with stage(f"Writing {name or table.name}".replace("_", " "), len(blocks)) as writing:
        for batches in map_blocks(lambda at: list(bulk.pack(table, decoded(rows[at]))), blocks):
            bulk.insert(tx.sql, batches)
            writing.advance()

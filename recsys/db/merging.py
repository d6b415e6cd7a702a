"""Merges incoming rows into the tables that users may write. Only differences are written."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from recsys.blocks import map_blocks, row_blocks
from recsys.db.store import Store
from recsys.progress import stage

ROWS_AT_ONCE = 1 << 17
Condition = Callable[[sa.Table, sa.Table], sa.ColumnElement[bool]]  # of stored and incoming


@dataclass(frozen=True)
class Tally:
    added: int = 0
    changed: int = 0
    unchanged: int = 0
    deleted: int = 0


def merge_ratings(
    store: Store, connection: sa.Connection, ratings: pa.Table, replace: bool, created: bool
) -> Tally:
    """`created` says that the schema was made in this transaction, so nobody else can see it."""
    table, instant = store.tables.ratings, store.db.instant
    if created:
        with store.db.first_fill(connection, table):
            _fill(store, connection, table, ratings)
        return Tally(added=len(ratings))

    def wins(stored: sa.Table, incoming: sa.Table) -> sa.ColumnElement[bool]:
        """A rating beats no rating; then the newer wins; then the one loaded last."""
        older = instant(incoming.c.rated_at) < instant(stored.c.rated_at)
        alike = incoming.c.rating.is_(None) == stored.c.rating.is_(None)
        return sa.case((alike, older.is_not(True)), else_=stored.c.rating.is_(None))

    return merge(store, connection, table, ratings, replace, None if replace else wins)


def merge_items(store: Store, connection: sa.Connection, items: pa.Table, replace: bool) -> Tally:
    """A column that `items` lacks is left as it is."""
    t, described = store.tables, [name for name in items.column_names if name != "categories"]
    tally = merge(store, connection, t.items, items.select(described), replace)
    if "categories" in items.column_names:
        owners = items["item_id"].take(pc.list_parent_indices(items["categories"]))
        pairs = pa.table({"item_id": owners, "category": pc.list_flatten(items["categories"])})
        named = store.db.among(t.item_categories.c.item_id, items["item_id"].to_pylist())
        merge(store, connection, t.item_categories, pairs, sa.true() if replace else named)
    return tally


def merge(
    store: Store,
    connection: sa.Connection,
    table: sa.Table,
    rows: pa.Table,
    delete: bool | sa.ColumnElement[bool],
    wins: Condition | None = None,
) -> Tally:
    """`rows` hold each key once. `delete` says which stored rows go if they are not among them."""
    keys = table.primary_key.columns.keys()
    values = [name for name in rows.column_names if name not in keys]
    with staged(store, connection, table, rows) as incoming:
        same = sa.and_(*(table.c[key] == incoming.c[key] for key in keys))
        deleted = changed = 0
        if delete is not False:
            absent = ~sa.select(incoming.c[keys[0]]).where(same).exists()
            deleted = connection.execute(
                table.delete().where(absent, sa.true() if delete is True else delete)
            ).rowcount
        if values:
            differs = sa.or_(*(_differs(store, table.c[v], incoming.c[v]) for v in values))
            update = table.update().where(
                same, differs, wins(table, incoming) if wins else sa.true()
            )
            changed = connection.execute(update.values({v: incoming.c[v] for v in values})).rowcount
        new = incoming.select().where(~sa.select(table.c[keys[0]]).where(same).exists())
        insert = store.db.upsert(table).from_select(rows.column_names, new).on_conflict_do_nothing()
        added = connection.execute(insert.execution_options(preserve_rowcount=True)).rowcount
    return Tally(added, changed, len(rows) - added - changed, deleted)


@contextmanager
def staged(
    store: Store, connection: sa.Connection, like: sa.Table, rows: pa.Table
) -> Iterator[sa.Table]:
    """The rows as a scratch table. After an error, the rollback removes it."""
    columns = (sa.Column(name, like.c[name].type) for name in rows.column_names)
    table = store.db.scratch_table(f"incoming_{like.name}", *columns)
    table.create(connection)
    _fill(store, connection, table, rows, like.name)
    if not store.db.arrays:  # SQLite has no hash join
        sa.Index(f"{table.name}_key", *table.c[*like.primary_key.columns.keys()]).create(connection)
    store.db.analyse(connection, [table])
    yield table
    table.drop(connection)


def _differs(
    store: Store, stored: sa.Column[Any], incoming: sa.Column[Any]
) -> sa.ColumnElement[bool]:
    if isinstance(stored.type, sa.DateTime):
        return store.db.instant(stored).is_distinct_from(store.db.instant(incoming))
    return stored.is_distinct_from(incoming)


def _fill(
    store: Store, connection: sa.Connection, table: sa.Table, rows: pa.Table, name: str = ""
) -> None:
    """The next rows are encoded while the database takes these."""
    bulk = store.db.bulk
    blocks = row_blocks(len(rows), ROWS_AT_ONCE)
    with stage(f"Writing {name or table.name}".replace("_", " "), len(blocks)) as writing:
        for batches in map_blocks(lambda block: list(bulk.pack(table, rows[block])), blocks):
            for batch in batches:
                bulk.insert(connection, batch)
            writing.advance()

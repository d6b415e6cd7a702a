"""The one transaction in which a load or a mirror writes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
import sqlalchemy as sa

from recsys.data.ids import as_id_type
from recsys.db import erasure, inputs, scales
from recsys.db.connecting import connect
from recsys.db.merging import Tally
from recsys.db.store import Store, find_store, upgrade
from recsys.errors import BadData, MissingInput
from recsys.scale import Scale
from recsys.settings import Settings
from recsys.settings.section import IdType


@dataclass(frozen=True)
class Loaded:
    ratings: Tally | None
    items: Tally | None
    duplicates: int  # rows that lost to another of the same pair
    forgotten: int  # rows of forgotten users, left out
    unrated: int  # rows without a rating, each of which counts as a like
    scale: Scale | None
    dry_run: bool
    categories: Tally | None = None  # these three only of a mirror
    blocked: Tally | None = None
    skipped: int = 0  # rows that lack an id


@contextmanager
def transaction(
    settings: Settings, id_types: Callable[[], tuple[IdType, IdType]], dry_run: bool
) -> Iterator[tuple[Store, sa.Connection, bool]]:
    """Yields the store, the connection, and whether this created the schema, with these ids."""
    with connect(settings) as real:
        address = "sqlite:///:memory:" if dry_run and not real.exists() else None
    with connect(settings, address) as db:
        if db.exists():
            db.read(lambda connection: None)  # waits out a brief outage
        with db.writing() as connection:
            db.take_turn(connection)
            store = found = find_store(db, connection)
            if store is None:
                store = upgrade(db, connection, id_types())
            yield store, connection, found is None
            if dry_run:
                connection.rollback()


def finish(
    store: Store,
    connection: sa.Connection,
    settled: scales.Settled,
    known: frozenset[object],
    analyse: bool = True,
) -> None:
    """The last step of a load. `known` are the forgotten users whose rows it has left out."""
    t = store.tables
    if analyse:
        loaded = [t.ratings, t.items, t.item_categories, t.blocked_items, t.hidden_items]
        store.db.analyse(connection, loaded)
    store.lock_state(connection)
    scales.write(store, connection, settled)
    if late := inputs.forgotten_users(store, connection) - known:
        erasure.erase_inputs(store, connection, late)


def in_id_types(store: Store, rows: pa.Table) -> pa.Table:
    for column in {"user_id", "item_id"} & set(rows.column_names):
        ids = as_id_type(rows[column], getattr(store.tables, f"{column}_type"), column)
        rows = rows.set_column(rows.column_names.index(column), column, ids)
    return rows


@contextmanager
def nothing_loaded() -> Iterator[None]:
    try:
        yield
    except (BadData, MissingInput) as error:
        raise type(error)(f"{error} Nothing was loaded.") from None

"""Reads what users write: ratings, the catalogue, and what may not be shown."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from recsys.db.store import Store

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


@dataclass(frozen=True)
class Histories:
    ratings: "pa.Table"
    hidden: "pd.DataFrame"
    blocked: list[Any]
    forgotten: frozenset[Any]  # the tombstones at that moment; these users are left out


def read_histories(
    store: Store, connection: sa.Connection, users: Sequence[Any] | None = None
) -> Histories:
    """Of some users, or of all. It must be the first read of its transaction."""
    db, t = store.db, store.tables
    ratings = store.bulk.read_ratings(connection, t.ratings, users)
    forgotten = forgotten_users(store, connection)
    ratings = without_users(ratings, forgotten)
    hidden = sa.select(t.hidden_items.c.user_id, t.hidden_items.c.item_id).where(
        t.hidden_items.c.until.is_(None)
        | (db.instant(t.hidden_items.c.until) > db.instant(db.now())),
        sa.true() if users is None else db.among(t.hidden_items.c.user_id, users),
    )
    return Histories(
        ratings, frame(connection, hidden), blocked_items(store, connection), forgotten
    )


def read_catalogue(
    store: Store, connection: sa.Connection
) -> tuple["pd.DataFrame", "pd.DataFrame"]:
    t = store.tables
    return frame(connection, t.items.select()), frame(connection, t.item_categories.select())


def blocked_items(store: Store, connection: sa.Connection) -> list[Any]:
    return sorted(connection.scalars(sa.select(store.tables.blocked_items.c.item_id)))


def digest(blocked: list[Any]) -> str:
    return hashlib.sha256(repr(blocked).encode()).hexdigest()


def forgotten_users(store: Store, connection: sa.Connection) -> frozenset[Any]:
    return frozenset(connection.scalars(sa.select(store.tables.forgotten_users.c.user_id)))


def without_users(ratings: "pa.Table", users: frozenset[object]) -> "pa.Table":
    """Their ids leave the dictionaries too, and so do those of items that only they rated."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from recsys.dataset.coded import Coded

    if not users or not pc.any(theirs := pc.is_in(ratings["user_id"], pa.array(users))).as_py():
        return ratings
    others = ratings.filter(pc.invert(theirs))
    for at, column in enumerate(others.columns):
        if pa.types.is_dictionary(column.type) and len(column):
            others = others.set_column(at, others.field(at), Coded.of(column).sorted().as_column())
    return others


def frame(connection: sa.Connection, query: sa.Select[Any]) -> "pd.DataFrame":
    import pandas as pd

    result = connection.execute(query)
    return pd.DataFrame(list(map(tuple, result)), columns=list(result.keys()))

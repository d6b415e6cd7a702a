"""Reads what earlier runs published, and stores a new run's figures for dashboards."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from recsys.db.leases import Lease
from recsys.db.runs import Record
from recsys.db.store import Store

Row = Mapping[str, Any]


def newest_rating(store: Store, connection: sa.Connection, run_id: int) -> int | None:
    """Of those that the run trained on, in epoch seconds."""
    c = store.tables["run_summaries"].c
    newest: int | None = connection.scalar(sa.select(c.newest_rating).where(c.run_id == run_id))
    return newest


def first_published(
    store: Store, connection: sa.Connection, run: Record, users: Sequence[Any], n: int
) -> dict[Any, list[Any]]:
    """The top `n` that `train` gave these users, whatever was refreshed or filtered since."""
    c, n = store.tables.lists.c, min(n, run.settings["top_n"])
    theirs = c.run_id == run.run_id, store.db.among(c.user_id, users)
    own = *theirs, c.model == run.served_model, ~c.fresh
    if store.db.arrays:
        user = c.user_id.cast(sa.Text) if store.tables.user_id_type == "uuid" else c.user_id
        top = c.item_id[1:n]
        if store.tables.item_id_type == "uuid":
            top = top.cast(sa.ARRAY(sa.Text))
        return dict(store.db.fetch(connection, sa.select(user, top).where(*own)).fetchall())
    lists: dict[Any, list[Any]] = {}
    entries = sa.select(c.user_id, c.item_id).where(*own, c.position <= n)
    for user_id, item_id in store.db.fetch(connection, entries.order_by(c.user_id, c.position)):
        lists.setdefault(user_id, []).append(item_id)
    return lists


def popular_then(store: Store, connection: sa.Connection, run_id: int, n: int) -> list[Any]:
    """The run's `n` most popular items, less those that were blocked when it was trained."""
    c, blocked = store.tables.run_items.c, store.tables["run_blocked_items"].c
    allowed = ~sa.exists().where(blocked.run_id == run_id, blocked.item_id == c.item_id)
    query = sa.select(c.item_id).where(c.run_id == run_id, allowed).order_by(c.position).limit(n)
    return list(connection.scalars(query))


def write(
    lease: Lease, run_id: int, summary: Row, mixes: Sequence[Row], outcome: Row | None
) -> None:
    """`outcome` is an earlier run's. It replaces one that a run counted which never went live."""
    t = lease.store.tables
    blocked, runs = t["run_blocked_items"], t.runs.c
    last_published = sa.select(sa.func.max(runs.run_id)).where(runs.status == "published")

    def replace(connection: sa.Connection, name: str, owner: int, rows: Sequence[Row]) -> None:
        connection.execute(t[name].delete().where(t[name].c.run_id == owner))
        connection.execute(t[name].insert(), [{**row, "run_id": owner} for row in rows])

    def store_all(connection: sa.Connection) -> None:
        replace(connection, "run_summaries", run_id, [summary])
        replace(connection, "run_mixes", run_id, mixes)
        if outcome:
            replace(connection, "run_outcomes", outcome["run_id"], [outcome])
        needed = [run_id, connection.scalar(last_published) or run_id]
        connection.execute(blocked.delete().where(blocked.c.run_id.not_in(needed)))
        lease.confirm(connection)

    lease.store.db.write(store_all)

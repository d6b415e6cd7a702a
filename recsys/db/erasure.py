"""Removes users from everywhere, and keeps them out."""

import logging
from collections.abc import Callable, Collection, Sequence
from typing import Any

import sqlalchemy as sa

from recsys.db import inputs, results, runs
from recsys.db.store import Store
from recsys.errors import BadModel

log = logging.getLogger("recsys")
Scrub = Callable[[bytes, Collection[Any]], bytes | None]  # stored models less the users, if in them


def add_tombstones(store: Store, connection: sa.Connection, users: Sequence[Any]) -> None:
    """The caller has locked the state, which every job locks before it commits users' rows."""
    statement = store.db.upsert(store.tables.forgotten_users).values(forgotten_at=store.db.now())
    connection.execute(statement.on_conflict_do_nothing(), [{"user_id": user} for user in users])


def remove_tombstones(store: Store, connection: sa.Connection, users: Sequence[Any]) -> int:
    """The users are queued, since a run in training may still make lists of what was erased."""
    table = store.tables.forgotten_users
    connection.execute(store.tables.queue.insert(), [{"user_id": user} for user in users])
    return connection.execute(table.delete().where(store.db.among(table.c.user_id, users))).rowcount


def erase_inputs(store: Store, connection: sa.Connection, users: Collection[Any]) -> int:
    """Returns the number of ratings.

    It ends on a pass that clears the queue and then finds nothing else. So a row that an
    application commits meanwhile is either erased, or still queued for the next job to erase.
    """
    t, ratings = store.tables, 0

    def erase(table: sa.Table) -> int:
        theirs = store.db.among(table.c.user_id, list(users))
        return connection.execute(table.delete().where(theirs)).rowcount

    while True:
        erase(t.queue)
        counts = {table: erase(table) for table in t.about_users if table is not t.queue}
        if not any(counts.values()):
            return ratings
        ratings += counts[t.ratings]


def erase_results(
    store: Store, connection: sa.Connection, run_id: int, users: Collection[Any], scrub: Scrub
) -> None:
    for table in store.tables.per_user:
        own = table.c.run_id == run_id, store.db.among(table.c.user_id, list(users))
        connection.execute(table.delete().where(*own))
    _erase_neighbours(store, connection, run_id, list(users))
    if (models := _models_without(store, connection, run_id, users, scrub)) is not None:
        results.rewrite_models(store, connection, run_id, models)


def _erase_neighbours(store: Store, connection: sa.Connection, run_id: int, ids: list[Any]) -> None:
    similar, among = store.tables.similar_users, store.db.among
    neighbours, of_run = similar.c.similar_user_id, similar.c.run_id == run_id
    if not store.db.arrays:
        connection.execute(similar.delete().where(of_run, among(neighbours, ids)))
        return
    # A null keeps the other ids in line with their scores.
    each = sa.func.unnest(neighbours).table_valued(
        sa.column("id", similar.c.user_id.type), with_ordinality="place"
    )
    entry = each.render_derived().c
    blanked = sa.select(sa.case((among(entry.id, ids), None), else_=entry.id)).order_by(entry.place)
    blanking = similar.update().values(similar_user_id=sa.func.array(blanked.scalar_subquery()))
    connection.execute(blanking.where(of_run, sa.exists().where(among(entry.id, ids))))


def _models_without(
    store: Store, connection: sa.Connection, run_id: int, users: Collection[Any], scrub: Scrub
) -> bytes | None:
    """None if they can stay as they are."""
    run = runs.find(store, connection, run_id)
    if not run.kept:  # nothing will read them again
        return b""
    stored = results.read_models(store, connection, run_id)
    try:
        return scrub(stored, users) if stored else None
    except BadModel as error:
        if run.status == "running" or run_id == store.state(connection).live_run_id:
            raise
        log.warning("Run %d keeps its lists, but its models were deleted. %s", run_id, error)
        return b""


def honour_tombstones(
    store: Store, connection: sa.Connection, run_id: int, known: frozenset[Any], scrub: Scrub
) -> None:
    """Lock the state, and erase from a run whoever was forgotten since a job read `known`."""
    store.lock_state(connection)
    if late := inputs.forgotten_users(store, connection) - known:
        erase_results(store, connection, run_id, late, scrub)

"""Removes users from everywhere, and keeps them out."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import sqlalchemy as sa

from recsys.db import inputs, results, runs
from recsys.db.store import Store

Scrub = Callable[[bytes, Collection[Any]], bytes | None]  # stored models less the users, if in them


def add_tombstones(store: Store, connection: sa.Connection, users: Sequence[Any]) -> None:
    """The caller has locked the state, which every job locks before it commits users' rows."""
    statement = store.db.upsert(store.tables.forgotten_users).values(forgotten_at=store.db.now())
    connection.execute(statement.on_conflict_do_nothing(), [{"user_id": user} for user in users])


def remove_tombstones(store: Store, connection: sa.Connection, users: Sequence[Any]) -> int:
    table = store.tables.forgotten_users
    return connection.execute(table.delete().where(store.db.among(table.c.user_id, users))).rowcount


def erase_inputs(store: Store, connection: sa.Connection, users: Collection[Any]) -> int:
    """Returns the number of ratings."""
    counts = {}
    for table in store.tables.about_users:
        theirs = store.db.among(table.c.user_id, list(users))
        counts[table] = connection.execute(table.delete().where(theirs)).rowcount
    return counts[store.tables.ratings]


def erase_results(
    store: Store, connection: sa.Connection, run_id: int, users: Collection[Any], scrub: Scrub
) -> None:
    ids, similar = list(users), store.tables.similar_users
    for table in store.tables.per_user:
        own = table.c.run_id == run_id, store.db.among(table.c.user_id, ids)
        connection.execute(table.delete().where(*own))
    neighbours, of_run = similar.c.similar_user_id, similar.c.run_id == run_id
    if store.db.arrays:
        for user in (sa.literal(user, similar.c.user_id.type) for user in ids):
            blanked = similar.update().values(
                similar_user_id=sa.func.array_replace(neighbours, user, None)
            )
            connection.execute(blanked.where(of_run, user == sa.any_(neighbours)))
    else:
        connection.execute(similar.delete().where(of_run, store.db.among(neighbours, ids)))
    stored = results.read_models(store, connection, run_id)
    if not runs.find(store, connection, run_id).kept:  # nothing will read its models again
        results.rewrite_models(store, connection, run_id, b"")
    elif stored and (scrubbed := scrub(stored, users)):
        results.rewrite_models(store, connection, run_id, scrubbed)


def honour_tombstones(
    store: Store, connection: sa.Connection, run_id: int, known: frozenset[Any], scrub: Scrub
) -> None:
    """Lock the state, and erase from a run whoever was forgotten since a job read `known`."""
    store.lock_state(connection)
    if late := inputs.forgotten_users(store, connection) - known:
        erase_results(store, connection, run_id, late, scrub)

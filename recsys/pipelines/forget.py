"""`forget`: erases users everywhere, and keeps them from coming back."""

from typing import Any

import sqlalchemy as sa

from recsys.db import erasure, retention, runs
from recsys.db.lookups import as_id
from recsys.db.store import Store, open_store
from recsys.errors import UnknownId
from recsys.settings import Settings

# Less than Postgres's deadlock_timeout, so that no load or application is undone for our sake.
GIVE_WAY_SECONDS = 0.5


def forget(settings: Settings, *users: object) -> int:
    """Returns the number of ratings erased. A user who is not here yet is kept out too."""
    from recsys.pipelines.run.serving import scrub

    def erase(connection: sa.Connection) -> int:
        store.lock_state(connection)
        erasure.add_tombstones(store, connection, ids)
        ratings = erasure.erase_inputs(store, connection, ids)
        stored = {run.run_id for run in runs.kept(store, connection)}
        for run_id in stored | {run_id for run_id, _ in retention.leftovers(store, connection)}:
            erasure.erase_results(store, connection, run_id, ids, scrub)
        return ratings

    with open_store(settings) as store:
        ids = _ids(store, users)
        return store.db.write(erase, GIVE_WAY_SECONDS)


def unforget(settings: Settings, *users: object) -> None:
    """Let later loads bring these users in again. What was erased stays erased."""
    with open_store(settings) as store:
        ids = _ids(store, users)
        with store.db.writing() as connection:
            if erasure.remove_tombstones(store, connection, ids) < len(ids):
                raise UnknownId("Not every one of these users was forgotten. Nothing was changed.")


def _ids(store: Store, users: tuple[object, ...]) -> list[Any]:
    id_type = store.tables.user_id_type
    ids = {user: as_id(user, id_type) for user in users}
    for user in (user for user, typed in ids.items() if typed is None):
        raise UnknownId(f"No user can have the id {str(user)!r}: ids here are of type {id_type}.")
    if not ids:
        raise UnknownId("Name a user.")
    return list(set(ids.values()))

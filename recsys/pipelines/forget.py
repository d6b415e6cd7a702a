"""`forget`: erases users everywhere, and keeps them from coming back."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from recsys.db.lookups import as_id
from recsys.db.store import Store, open_store
from recsys.errors import UnknownId
from recsys.settings import Settings

log = logging.getLogger("recsys")

# Less than Postgres's deadlock_timeout, so that no load or application is undone for our sake.
GIVE_WAY_SECONDS = 0.5


def forget(settings: Settings, *users: object) -> int:
    """Returns the number of ratings and events erased. A user who is not here is kept out too."""
    return sum(erase(settings, users).values())


def erase(settings: Settings, users: Sequence[object]) -> dict[str, int]:
    """Forgets the users, and counts their "ratings" and their "events"."""
    from recsys.training.trained import without_users

    scrub = partial(without_users, settings)
    with open_store(settings) as store:
        ids = _ids(store, users)
        absent = store.read(lambda tx: [id for id in ids if not tx.lookups.has_history(id)])
        erased = store.write(lambda tx: tx.erasure.forget(ids, scrub), GIVE_WAY_SECONDS)
    for user in sorted(absent):
        log.warning(
            "No user %r has ratings or events here. The id is kept out from now on; if it is a"
            " slip, `recsys forget --undo` lets it back.",
            str(user),
        )
    return {name: erased[name] for name in ("ratings", "events")}


def unforget(settings: Settings, *users: object) -> None:
    """Let later loads bring these users in again. What was erased stays erased."""
    with open_store(settings) as store:
        ids = _ids(store, users)
        with store.writing() as tx:
            if tx.erasure.remove_tombstones(ids) < len(ids):
                raise UnknownId("Not every one of these users was forgotten. Nothing was changed.")


def _ids(store: Store, users: Sequence[object]) -> list[Any]:
    id_type = store.id_types["user_id"]
    ids = {user: as_id(user, id_type) for user in users}
    for user in (user for user, typed in ids.items() if typed is None):
        raise UnknownId(f"No user can have the id {str(user)!r}: ids here are of type {id_type}.")
    if not ids:
        raise UnknownId("Name a user.")
    return list(set(ids.values()))

"""`show` and `similar`: the live run, as a person wants to see it."""

import unicodedata
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from recsys.db import lookups, runs
from recsys.db.lookups import Found
from recsys.db.store import Store, open_store
from recsys.errors import UnknownId
from recsys.settings import Settings


@dataclass(frozen=True)
class Shown:
    user_id: int | str
    likes: Found  # the newest first
    recommendations: Found


@dataclass(frozen=True)
class Similar:
    item_id: int | str
    title: str | None
    similar: Found
    other_matches: Found  # items that the title fits too, less rated than the one chosen


def show(settings: Settings, user: object, n: int = 10) -> Shown:
    def look(connection: sa.Connection) -> Shown:
        user_id = lookups.as_id(user, store.tables.user_id_type)
        if user_id is None or not lookups.has_ratings(store, connection, user_id):
            raise UnknownId(f"No user {str(user)!r} has ratings in {store.db}.")
        runs.live(store, connection)
        likes = lookups.likes_of(store, connection, user_id, n)
        return Shown(user_id, likes, lookups.list_of(store, connection, user_id, n))

    with open_store(settings) as store:
        return store.db.read(look)


def similar(settings: Settings, item: object, n: int = 10) -> Similar:
    """`item` is an id, or else words of a title, in any case, order and accents."""

    def look(connection: sa.Connection) -> Similar:
        runs.live(store, connection)
        best, *others = _matches(store, connection, item)
        near = lookups.items_like(store, connection, best["item_id"], n)
        return Similar(best["item_id"], best["title"], near, others[:5])

    with open_store(settings) as store:
        return store.db.read(look)


def _matches(store: Store, connection: sa.Connection, item: object) -> Found:
    item_id = lookups.as_id(item, store.tables.item_id_type)
    if item_id is not None and (found := lookups.trained_items(store, connection, item_id)):
        return found
    words = _plain(str(item)).split()

    def fits(row: dict[str, Any]) -> bool:
        title = _plain(row["title"] or "")
        return bool(words) and all(word in title for word in words)

    def is_more(row: dict[str, Any]) -> bool:
        """Whether the title, with or without its year, has more to it than the words."""
        titles = row["title"], row["title"].rpartition(" (")[0]
        return all(sorted(_plain(title).split()) != sorted(words) for title in titles)

    if found := sorted(filter(fits, lookups.trained_items(store, connection)), key=is_more):
        return found
    raise UnknownId(f"No item of the live run has the id {str(item)!r}, or that in its title.")


def _plain(text: str) -> str:
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return "".join(c if c.isalnum() else " " for c in letters).casefold()

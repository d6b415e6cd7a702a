"""`show` and `similar`: the live run, as a person wants to see it."""

import unicodedata
from dataclasses import dataclass
from typing import Any

from recsys.db import lookups
from recsys.db.lookups import Found
from recsys.db.store import open_store
from recsys.db.transaction import Transaction
from recsys.errors import UnknownId
from recsys.settings import Settings


@dataclass(frozen=True)
class Shown:
    user_id: int | str
    likes: Found  # the newest first
    recommendations: Found
    buy_again: Found


@dataclass(frozen=True)
class Similar:
    item_id: int | str
    title: str | None
    similar: Found
    other_matches: Found  # items that the title fits too, less rated than the one chosen


def show(settings: Settings, user: object, n: int = 10) -> Shown:
    def look(tx: Transaction) -> Shown:
        user_id = lookups.as_id(user, store.id_types["user_id"])
        if user_id is None or not tx.lookups.has_history(user_id):
            raise UnknownId(f"No user {str(user)!r} has ratings or events in {store}.")
        tx.runs.live()
        parts = tx.lookups.likes_of, tx.lookups.list_of, tx.lookups.to_buy_again
        return Shown(user_id, *(part(user_id, n) for part in parts))

    with open_store(settings) as store:
        return store.read(look)


def similar(settings: Settings, item: object, n: int = 10) -> Similar:
    """`item` is an id, or else words of a title, in any case, order and accents."""

    def look(tx: Transaction) -> Similar:
        tx.runs.live()
        best, *others = _matches(tx, item)
        near = tx.lookups.items_like(best["item_id"], n)
        return Similar(best["item_id"], best["title"], near, others[:5])

    with open_store(settings) as store:
        return store.read(look)


def _matches(tx: Transaction, item: object) -> Found:
    item_id = lookups.as_id(item, tx.id_types["item_id"])
    by_id = [] if item_id is None else tx.lookups.trained_items(item_id)
    words = _plain(str(item)).split()

    def fits(row: dict[str, Any]) -> bool:
        title = _plain(row["title"] or "")
        return bool(words) and all(word in title for word in words)

    def is_more(row: dict[str, Any]) -> bool:
        """Whether the title, with or without its year, has more to it than the words."""
        titles = row["title"], row["title"].rpartition(" (")[0]
        return all(sorted(_plain(title).split()) != sorted(words) for title in titles)

    titled = sorted(filter(fits, tx.lookups.trained_items()), key=is_more)
    if by_id:  # The id wins, but 300 is also the name of a film.
        return by_id + [row for row in titled if not is_more(row) and row not in by_id]
    loaded = item_id is not None and tx.lookups.has_item(item_id)
    if titled and not loaded:
        return titled
    if loaded or any(map(fits, tx.lookups.untrained_items())):
        raise UnknownId(
            f"The item {str(item)!r} is loaded, but not yet trained. Run `recsys train`;"
            " for an item of the catalogue, `recsys refresh` is enough."
        )
    raise UnknownId(f"No item of the live run has the id {str(item)!r}, or that in its title.")


def _plain(text: str) -> str:
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return "".join(c if c.isalnum() else " " for c in letters).casefold()

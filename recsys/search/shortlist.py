"""The best few items of each user, and the kernels that keep them in order."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from recsys.arrays import Flags, Floats, Ints
from recsys.compiled import inlined, kernel

NO_ITEM = -1


@dataclass(frozen=True)
class Excluded:
    """What may not be listed: user `u`'s `columns[starts[u]:starts[u + 1]]`, and the blocked."""

    starts: Ints
    columns: Ints
    blocked: Flags  # for each item

    @property
    def users(self) -> int:
        return len(self.starts) - 1


@dataclass(frozen=True)
class Shortlist:
    """users × n, best first; of equal scores, the lower position. NO_ITEM pads a short row."""

    items: Ints
    scores: Floats

    @classmethod
    def empty(cls, users: int, n: int, floor: float = 0.0) -> "Shortlist":
        """Only scores above `floor` will get in."""
        return cls(np.full((users, n), NO_ITEM, np.int32), np.full((users, n), floor, np.float32))

    def first(self, n: int) -> "Shortlist":
        return Shortlist(self.items[:, :n], self.scores[:, :n])


class Index(Protocol):
    """The item side of a model, laid out for search. A query has one row for each user."""

    def best(self, query: Any, excluded: Excluded, n: int) -> Shortlist:
        """The items with the highest scores above 0."""

    def at(self, query: Any, items: Ints) -> Floats:
        """The scores of users × k items."""


def best_of(scores: Floats, items: Ints, n: int) -> Shortlist:
    """The best of each user's `items`, by the scores beside them; −∞ rules an item out."""
    best = Shortlist.empty(len(scores), n, -np.inf)
    _offer_rows(scores, items, best.items, best.scores)
    return best


@inlined
def offer(item: int, score: float, items: Ints, scores: Floats) -> None:
    """Insert into one user's shortlist, if the item belongs there."""
    place = len(scores)
    while place and (
        score > scores[place - 1] or (score == scores[place - 1] and item < items[place - 1])
    ):
        place -= 1
        if place + 1 < len(scores):
            items[place + 1], scores[place + 1] = items[place], scores[place]
    if place < len(scores):
        items[place], scores[place] = item, score


@kernel
def offer_all(offered: Floats, labels: Ints, items: Ints, scores: Floats) -> None:
    """Offer a row of scores. Most runs of 32 hold nothing good, which one vector test shows."""
    for first in range(0, len(offered), 32):
        run, least, good = offered[first : first + 32], scores[-1], 0
        if items[-1] == NO_ITEM:
            least = np.nextafter(least, np.float32(np.inf))
        for k in range(len(run)):
            good += run[k] >= least
        if good:
            for k in range(len(run)):
                if run[k] >= least:
                    offer(labels[first + k], run[k], items, scores)


@kernel
def _offer_rows(offered: Floats, labels: Ints, items: Ints, scores: Floats) -> None:
    for user in range(len(offered)):
        offer_all(offered[user], labels[user], items[user], scores[user])

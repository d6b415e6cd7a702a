"""The best few items of each user, and the kernels that keep them in order."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from recsys.arrays import Flags, Floats, Ints
from recsys.compiled import inlined, kernel

NO_ITEM = -1
RUN, LANES = 32, 256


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


def best_of(scores: Floats, items: Ints, n: int, floor: float = -np.inf) -> Shortlist:
    """The best of each user's `items`, by the scores beside them that are above `floor`."""
    best = Shortlist.empty(len(scores), n, floor)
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


@inlined
def offer_all(offered: Floats, labels: Ints, items: Ints, scores: Floats, lanes: Floats) -> None:
    """Offer a row of scores. Most runs hold nothing good, which one vector test shows.

    `lanes` is room for LANES numbers.
    """
    least = scores[-1]
    if items[-1] == NO_ITEM:
        least = max(
            np.nextafter(least, np.float32(np.inf)), _reached_by(offered, len(items), lanes)
        )
    whole = len(offered) - len(offered) % RUN
    for first in range(0, whole, RUN):
        good = np.int32(0)
        for k in range(RUN):
            good += np.int32(offered[np.uint64(first + k)] >= least)
        if good:
            for k in range(first, first + RUN):
                if offered[np.uint64(k)] >= least:
                    offer(labels[k], offered[k], items, scores)
            least = max(least, scores[-1])
    for k in range(whole, len(offered)):
        if offered[k] >= least:
            offer(labels[k], offered[k], items, scores)


@inlined
def _reached_by(offered: Floats, n: int, lanes: Floats) -> np.float32:
    """A score that at least n of the offered reach, and few more. It spares an empty shortlist
    the many insertions that later ones would undo."""
    width = min(len(offered), LANES)
    if 3 * n > 2 * width:
        return np.float32(-np.inf)
    for k in range(width):
        lanes[k] = offered[k]
    for first in range(width, len(offered) - LANES + 1, LANES):
        for k in range(LANES):
            value = offered[np.uint64(first + k)]
            lanes[k] = value if value > lanes[k] else lanes[k]
    # Bisect on the bits of the lanes' maxima: those of positive floats rise with their value.
    bits, low = lanes.view(np.int32), np.int32(0)
    for bit in range(30, 13, -1):
        trial, reach = np.int32(low | 1 << bit), np.int32(0)
        for k in range(width):
            reach += np.int32(bits[k] >= trial)
        low = trial if reach >= n else low
    return np.int32(low).view(np.float32) if low else np.float32(-np.inf)


@kernel
def _offer_rows(offered: Floats, labels: Ints, items: Ints, scores: Floats) -> None:
    lanes = np.empty(LANES, np.float32)
    for user in range(len(offered)):
        offer_all(offered[user], labels[user], items[user], scores[user], lanes)

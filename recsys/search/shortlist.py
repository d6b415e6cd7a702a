"""The best few items of each user, and the kernels that keep them in order."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from recsys.compute.arrays import Flags, Floats, Ints
from recsys.compute.kernels import inlined, kernel
from recsys.compute.simd import RUN, above, at_least, count_bits

NO_ITEM = -1
LANES = 256
TINY = np.finfo(np.float32).tiny


@dataclass(frozen=True)
class Excluded:
    """What may not be listed: user `u`'s `columns[starts[u]:starts[u + 1]]`, and the blocked."""

    starts: Ints
    columns: Ints
    blocked: Flags  # for each item

    @classmethod
    def only(cls, blocked: Flags, users: int) -> "Excluded":
        return cls(np.zeros(users + 1, np.int32), np.empty(0, np.int32), blocked)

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

    width: int  # the number of items

    def best(self, query: Any, excluded: Excluded, n: int) -> Shortlist:
        """The items with the highest scores above 0."""

    def at(self, query: Any, items: Ints) -> Floats:
        """The scores of users × k items."""


def best_of(scores: Floats, items: Ints, n: int, floor: float = -np.inf) -> Shortlist:
    """The best of each user's `items`, by the scores beside them that are above `floor`."""
    best = Shortlist.empty(len(scores), n, floor)
    _offer_rows(np.ascontiguousarray(scores, np.float32), items, best.items, best.scores)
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
def offer_all(offered: Floats, labels: Ints, items: Ints, scores: Floats, room: Floats) -> None:
    """Offer a row of scores of distinct items. `room` comes from `new_room`."""
    if items[0] == NO_ITEM and _fill(offered, labels, items, scores, room):
        return
    least = scores[-1] if items[-1] != NO_ITEM else _next(scores[-1])
    for first in range(0, len(offered), RUN):  # most runs hold nothing good
        good = _reaching(offered, first, least)
        while good:
            k, good = np.uint64(first + trailing_zeros(good)), good & good - 1
            offer(labels[k], offered[k], items, scores)
            least = max(least, scores[-1])


@inlined
def new_room() -> Floats:
    return np.empty(2 * (LANES + 2 * RUN), np.float32)


@inlined
def _fill(offered: Floats, labels: Ints, items: Ints, scores: Floats, room: Floats) -> bool:
    """Fill an empty shortlist, unless over LANES are in the running. An item's place is the
    count of those above it, which takes no branch that could be mispredicted."""
    least = max(_next(scores[-1]), _reached_by(offered, len(items), room))
    found, count = room[len(room) // 2 :].view(np.int32), 0
    for first in range(0, len(offered), RUN):
        good = _reaching(offered, first, least)
        while good:
            k, good = np.uint64(first + trailing_zeros(good)), good & good - 1
            room[count], found[count] = offered[k], labels[k]
            count += 1
        if count > LANES:
            return False
    room[count : count + RUN] = -np.inf
    for entry in range(count):
        item, score, place = found[entry], room[entry], 0
        for first in range(0, count, RUN):
            place += count_bits(above(room, first, score))
        while place < len(items) and items[place] != NO_ITEM:  # an equal score is there
            items[place], item = min(item, items[place]), max(item, items[place])
            place += 1
        if place < len(items):
            items[place], scores[place] = item, score
    return True


@inlined
def _reaching(offered: Floats, first: int, least: np.float32) -> int:
    """A bit for each of the run from `first` that reaches `least`."""
    if first + RUN <= len(offered):
        return at_least(offered, first, least)
    good = 0
    for k in range(first, len(offered)):
        good |= int(offered[k] >= least) << k - first
    return good


@inlined
def _next(score: np.float32) -> np.float32:
    """The least score above it, but no denormal: a process may be set to take those for 0."""
    return np.float32(np.nextafter(score, np.float32(np.inf))) if score else TINY


@inlined
def _reached_by(offered: Floats, n: int, lanes: Floats) -> np.float32:
    """A score that at least n of the offered reach, and few more."""
    width = min(len(offered), LANES)
    if 3 * n > 2 * width:
        return np.float32(-np.inf)
    for k in range(LANES):
        lanes[k] = offered[k] if k < width else 0
    for first in range(LANES, len(offered) - LANES + 1, LANES):
        for k in range(LANES):
            value = offered[np.uint64(first + k)]
            lanes[k] = value if value > lanes[k] else lanes[k]
    low = np.int32(0)  # Bisect on bits: those of positive floats rise with their value.
    for bit in range(30, 13, -1):
        trial, reach = np.int32(low | 1 << bit), 0
        for first in range(0, LANES, RUN):
            reach += count_bits(at_least(lanes, first, np.int32(trial).view(np.float32)))
        low = trial if reach >= n else low
    return np.int32(low).view(np.float32) if low >> 23 else np.float32(-np.inf)


@kernel
def _offer_rows(offered: Floats, labels: Ints, items: Ints, scores: Floats) -> None:
    room = new_room()
    for user in range(len(offered)):
        offer_all(offered[user], labels[user], items[user], scores[user], room)

"""Scores that are dot products of a user's vector with each item's."""

import numpy as np

from recsys.arrays import Floats, Ints, aligned
from recsys.compiled import kernel
from recsys.search.shortlist import LANES, Excluded, Shortlist, offer_all

USERS_AT_ONCE = 256  # with ITEMS_AT_ONCE, a tile of scores that stays in the L2 cache
ITEMS_AT_ONCE = 512


class Dots:
    """Exact search. Items are visited longest first, and since p·q ≤ ‖p‖‖q‖, a user is done
    as soon as no item that is left can reach their shortlist."""

    def __init__(self, vectors: Floats) -> None:
        self.vectors = aligned(vectors)
        lengths = np.linalg.norm(self.vectors, axis=1)
        self.order = np.argsort(-lengths, kind="stable").astype(np.int32)
        self.place = np.argsort(self.order).astype(np.int32)
        self.longest_first = self.vectors[self.order]
        self.lengths = lengths[self.order] * np.float32(1.0001)  # room for rounding

    def best(self, query: Floats, excluded: Excluded, n: int) -> Shortlist:
        best = Shortlist.empty(len(query), n)
        reach = np.linalg.norm(query, axis=1)
        blocked = excluded.blocked[self.order] if excluded.blocked.any() else None
        places = self.place[excluded.columns]
        users = np.arange(len(query), dtype=np.int32)
        for first in range(0, len(self.order), ITEMS_AT_ONCE):
            bound = reach[users] * self.lengths[first]
            users = users[bound > best.scores[users, -1]]
            if not len(users):
                break
            span = slice(first, first + ITEMS_AT_ONCE)
            vectors = self.longest_first[span]
            if blocked is not None:
                vectors = vectors * ~blocked[span, None]
            _search(
                query, users, vectors, self.order[span], first,
                excluded.starts, places, best.items, best.scores,
            )  # fmt: skip
        return best

    def at(self, query: Floats, items: Ints) -> Floats:
        starts = np.arange(len(items) + 1, dtype=np.int32) * np.int32(items.shape[1])
        return dots_of_pairs(starts, items.ravel(), query, self.vectors).reshape(items.shape)


@kernel
def _search(
    query: Floats, users: Ints, vectors: Floats, labels: Ints, first: int,
    starts: Ints, places: Ints, items: Ints, scores: Floats,
) -> None:  # fmt: skip
    """Offer `users` the items at places `first…`, less those at their own excluded `places`."""
    lanes = np.empty(LANES, np.float32)
    for begin in range(0, len(users), USERS_AT_ONCE):
        some = users[begin : begin + USERS_AT_ONCE]
        tile = np.dot(_gather(query, some), vectors.T)
        for row, user in enumerate(some):
            for place in places[starts[user] : starts[user + 1]]:
                if np.uint32(place - first) < len(vectors):
                    tile[row, place - first] = 0
            offer_all(tile[row], labels, items[user], scores[user], lanes)


@kernel
def strongest(
    starts: Ints, likes: Ints, shares: Floats, left: Floats, right: Floats, items: Ints
) -> Ints:
    """For users × k `items`, the like j with the largest `shares[j] * left[j] · right[item]`.

    −1 where the item is −1, or no like adds anything.
    """
    found = np.full(items.shape, -1, np.int32)
    for user in range(len(items)):
        wanted = np.flatnonzero(items[user] >= 0)
        if len(wanted) == 0:
            continue
        targets = _gather(right, items[user][wanted])
        most, which = np.zeros(len(wanted), np.float32), np.full(len(wanted), -1, np.int32)
        for first in range(starts[user], starts[user + 1], ITEMS_AT_ONCE):
            own = likes[first : min(first + ITEMS_AT_ONCE, starts[user + 1])]
            parts = np.dot(_gather(left, own), targets.T)
            for j in range(len(own)):
                share, like, row = shares[first + j], own[j], parts[j]
                for k in range(len(row)):
                    part = share * row[k]
                    which[k] = like if part > most[k] else which[k]
                    most[k] = max(part, most[k])
        for k in range(len(wanted)):
            found[user, wanted[k]] = which[k]
    return found


@kernel
def _gather(vectors: Floats, rows: Ints) -> Floats:
    """`vectors[rows]`, several times faster than numba's own indexing."""
    chosen = np.empty((len(rows), vectors.shape[1]), np.float32)
    for k, row in enumerate(rows):
        for f in range(vectors.shape[1]):
            chosen[k, f] = vectors[row, f]
    return chosen


@kernel
def dots_of_pairs(starts: Ints, columns: Ints, query: Floats, vectors: Floats) -> Floats:
    """The dot product at each entry of a sparse users × items matrix."""
    scores = np.empty(len(columns), np.float32)
    for user in range(len(query)):
        for k in range(starts[user], starts[user + 1]):
            total, item = np.float32(0), columns[k]
            for f in range(query.shape[1]):
                total += query[user, f] * vectors[item, f]
            scores[k] = total
    return scores

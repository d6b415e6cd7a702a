"""Scores that are dot products of a user's vector with each item's."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from recsys.compute.arrays import Flags, Floats, Ints, aligned
from recsys.compute.kernels import kernel
from recsys.compute.simd import RUN
from recsys.search.products import ROWS, multiply, panels_of
from recsys.search.shortlist import Excluded, Shortlist, new_room, offer_all

ROWS_AT_ONCE = 8 * ROWS  # with ITEMS_AT_ONCE, a tile of scores that stays in the L2 cache
ITEMS_AT_ONCE = 512
# Where lengths fall by less than this share, the bound saves little. Those items are offered
# together, since filling a shortlist once is far cheaper than inserting into it many times.
FLAT, MOST_IF_FLAT = 0.1, 1 << 14


class Dots:
    """Exact search. Items are visited longest first, and since p·q ≤ ‖p‖‖q‖, a user is done
    as soon as no item that is left can reach their shortlist."""

    def __init__(self, vectors: Floats) -> None:
        self.vectors, self.width = aligned(vectors), len(vectors)
        lengths = np.linalg.norm(self.vectors, axis=1)
        self.order = np.argsort(-lengths, kind="stable").astype(np.int32)
        self.place = np.argsort(self.order).astype(np.int32)
        self.longest_first = panels_of(self.vectors, self.order)
        self.lengths = lengths[self.order] * np.float32(1.0001)  # room for rounding
        self.spans = list(_spans(self.lengths))

    def best(self, query: Floats, excluded: Excluded, n: int) -> Shortlist:
        best, query = Shortlist.empty(len(query), n), np.ascontiguousarray(query)
        reach = np.linalg.norm(query, axis=1)
        blocked = excluded.blocked[self.order]
        places = self.place[excluded.columns]
        users = np.arange(len(query), dtype=np.int32)
        for span in self.spans:
            bound = reach[users] * self.lengths[span.start]
            users = users[bound > best.scores[users, -1]]
            if not len(users):
                break
            panels = self.longest_first[span.start // RUN : span.stop // RUN]
            _search(
                query, users, panels, self.order[span], np.flatnonzero(blocked[span]), span.start,
                excluded.starts, places, best.items, best.scores,
            )  # fmt: skip
        return best

    def at(self, query: Floats, items: Ints) -> Floats:
        starts = np.arange(len(items) + 1, dtype=np.int32) * np.int32(items.shape[1])
        return dots_of_pairs(starts, items.ravel(), query, self.vectors).reshape(items.shape)


def _spans(lengths: Floats) -> Iterator[slice]:
    """Of falling lengths. Each starts at a multiple of RUN."""
    first, rising = 0, -lengths
    while first < len(lengths):
        alike = int(np.searchsorted(rising, rising[first] * np.float32(1 - FLAT))) - first
        size = min(max(-(-alike // RUN) * RUN, ITEMS_AT_ONCE), MOST_IF_FLAT)
        yield slice(first, first := first + size)


@kernel
def _search(
    query: Floats, users: Ints, panels: Floats, labels: Ints, blocked: NDArray[np.intp],
    first: int, starts: Ints, places: Ints, items: Ints, scores: Floats,
) -> None:  # fmt: skip
    """Offer `users` the items at places `first…`, less the `blocked` among them, and those at
    their own excluded `places`."""
    rows = ROWS_AT_ONCE if len(labels) <= 8 * ITEMS_AT_ONCE else ROWS_AT_ONCE // 2
    tile, room = np.empty((rows, (len(panels) + 1) * RUN), np.float32), new_room()
    for begin in range(0, len(users), rows):
        some = users[begin : begin + rows]
        multiply(query, some, panels, tile)
        for row, user in enumerate(some):
            for k in range(starts[user], starts[user + 1]):  # other places go to the spare run
                tile[row, min(np.uint32(places[np.uint32(k)] - first), np.uint32(len(labels)))] = 0
            for place in blocked:
                tile[row, place] = 0
            offer_all(tile[row, : len(labels)], labels, items[user], scores[user], room)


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


class DotsAmong(Dots):
    """Any item can be scored, but only those of a pool are found."""

    def __init__(self, vectors: Floats, pool: Flags) -> None:
        super().__init__(vectors * pool[:, None])
        self.vectors = aligned(vectors)

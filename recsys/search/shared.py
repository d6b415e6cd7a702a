"""Scores that are the same for every user."""

import numpy as np

from recsys.compute.arrays import Flags, Floats, Ints
from recsys.compute.kernels import kernel
from recsys.search.shortlist import NO_ITEM, Excluded, Shortlist


class Shared:
    def __init__(self, scores: Floats, order: Ints | None = None) -> None:
        """The scores must not rise along `order`."""
        self.scores, self.width = scores, len(scores)
        self.order = np.argsort(-scores, kind="stable").astype(np.int32) if order is None else order

    def best(self, query: object, excluded: Excluded, n: int) -> Shortlist:
        best = Shortlist.empty(excluded.users, n)
        self._append(self.order[: np.count_nonzero(self.scores > 0)], excluded, best.items)
        best.scores[:] = np.where(best.items == NO_ITEM, 0, self.scores[best.items])
        return best

    def at(self, query: object, items: Ints) -> Floats:
        return self.scores[items]

    def top_up(self, items: Ints, excluded: Excluded) -> None:
        """Fill the short rows of users × n `items` with any that may be listed, best first."""
        self._append(self.order, excluded, items)

    @staticmethod
    def _append(order: Ints, excluded: Excluded, items: Ints) -> None:
        _append(order, excluded.starts, excluded.columns, excluded.blocked, items)


@kernel
def _append(order: Ints, starts: Ints, excluded: Ints, blocked: Flags, items: Ints) -> None:
    taken_by = np.full(len(blocked), -1, np.int32)
    for user in range(len(items)):
        if items[user, -1] != NO_ITEM:
            continue
        for item in excluded[starts[user] : starts[user + 1]]:
            taken_by[item] = user
        count = 0
        while items[user, count] != NO_ITEM:
            taken_by[items[user, count]] = user
            count += 1
        for item in order:
            if taken_by[item] != user and not blocked[item]:
                items[user, count] = item
                count += 1
                if count == items.shape[1]:
                    break

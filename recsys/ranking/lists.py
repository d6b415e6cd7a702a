"""Finished lists, and why each item is in them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recsys.compute.arrays import Floats, Ints, among_rows
from recsys.models.reasons import REASONS
from recsys.search.shared import Shared
from recsys.search.shortlist import NO_ITEM, Excluded, Shortlist, best_of


@dataclass(frozen=True)
class Lists:
    """rows × n, best first. NO_ITEM pads a short row, and stands for no `because`."""

    items: Ints
    scores: Floats
    reasons: NDArray[np.int16]  # places in REASONS
    because: Ints

    @classmethod
    def of(cls, best: Shortlist, reason: str) -> "Lists":
        reasons = np.full(best.items.shape, REASONS.index(reason), np.int16)
        return cls(
            best.items.copy(), best.scores.copy(), reasons, np.full_like(best.items, NO_ITEM)
        )

    @classmethod
    def joined(cls, parts: Sequence["Lists"], rows: Sequence[Ints]) -> "Lists":
        """Each part goes to its `rows`."""
        order = np.argsort(np.concatenate(rows))
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.vstack(field)[order] for field in fields))

    def first(self, n: int) -> "Lists":
        return Lists(*(part[:, :n] for part in vars(self).values()))

    def top_up(self, popular: Shared, excluded: Excluded, among: Ints | None = None) -> None:
        """Fill short rows with popular items, scored no higher than what stands before them.

        `among` are each row's only candidates, none of which is excluded.
        """
        empty = self.items == NO_ITEM
        if not empty.any():
            return
        if among is None:
            popular.top_up(self.items, excluded)
        else:
            n = self.items.shape[1]
            listed = among_rows(among, np.arange(len(among) + 1) * n, self.items.ravel())
            scores = np.where(listed | (among == NO_ITEM), -np.inf, popular.scores[among])
            self.items[empty] = best_of(scores, among, n).items[empty[:, ::-1]]
        self.scores[empty] = popular.scores[self.items[empty]]
        np.minimum.accumulate(self.scores, axis=1, out=self.scores)
        self.reasons[empty] = REASONS.index("popular")

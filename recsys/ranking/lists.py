"""Finished lists, and why each item is in them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recsys.compute.arrays import Floats, Ints
from recsys.models.reasons import REASONS
from recsys.search.shared import Shared
from recsys.search.shortlist import NO_ITEM, Excluded, Shortlist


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

    def first(self, n: int) -> "Lists":
        return Lists(*(part[:, :n] for part in vars(self).values()))

    def top_up(self, popular: Shared, excluded: Excluded) -> None:
        """Fill short rows with popular items, scored no higher than what stands before them."""
        empty = self.items == NO_ITEM
        if not empty.any():
            return
        popular.top_up(self.items, excluded)
        self.scores[empty] = popular.scores[self.items[empty]]
        np.minimum.accumulate(self.scores, axis=1, out=self.scores)
        self.reasons[empty] = REASONS.index("popular")

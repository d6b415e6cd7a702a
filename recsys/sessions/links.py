"""The form that SQL can sum: a list of links for each item, and a weight for each step back."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from recsys.compute.arrays import Floats
from recsys.search.shortlist import Excluded, Shortlist
from recsys.search.sums import Sums, rows_of

MOST_GIVEN = 100  # of a cart's items, the last that lead anywhere


@dataclass(frozen=True)
class Links:
    """score(b) = Σ weight(a) × links(a, b) over the given items a, where an item k steps before
    the last has the weight (1 + recency / 2^k) / (1 + recency)."""

    links: sp.csr_array  # items × items
    recency: float

    def weights(self) -> Floats:
        """By the number of steps back."""
        return self._weigh(np.exp2(-np.arange(MOST_GIVEN, dtype=np.float32)))

    def best(self, given: sp.csr_array, n: int) -> Shortlist:
        """For carts × items, as in `Questions.given`."""
        query = sp.csr_array((self._weigh(given.data), given.indices, given.indptr), given.shape)
        return Sums(self.links).best(query, given_items(given), n)

    def _weigh(self, halvings: Floats) -> Floats:
        return np.asarray((1 + self.recency * halvings) / (1 + self.recency), np.float32)


def given_items(given: sp.csr_array) -> Excluded:
    return Excluded(*rows_of(given)[:2], np.zeros(given.shape[1], bool))

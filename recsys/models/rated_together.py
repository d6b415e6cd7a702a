"""`together`, for ratings without times: EASE on the most rated items."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from propcache import cached_property

from recsys.compute.arrays import Floats
from recsys.compute.blocks import map_blocks, row_blocks
from recsys.compute.regression import regress
from recsys.compute.validation import check_sparse
from recsys.dataset.interactions import Interactions
from recsys.models.contract import Indexed, Input
from recsys.search.sums import Sums

MOST_ITEMS = 2000
MOST_LIKES = 1_000_000
MOST_LINKS = 300  # for each item
PENALTY = 200


@dataclass(frozen=True)
class Links(Indexed):
    weights: sp.csr_array  # items × items

    tag = "links/1"

    def check(self, items: int) -> None:
        check_sparse(self.weights, items, items)

    @cached_property
    def index(self) -> Sums:
        return Sums(self.weights)

    def embed(self, history: Interactions) -> sp.csr_array:
        """Dislikes alone show no taste."""
        has_likes = np.diff(history.likes.indptr) > 0
        return history.matrix(_interest(history) * history.per_entry(has_likes))


class RatedTogether:
    def fit(self, ratings: Interactions, start: Any = None) -> Links:
        items = np.argsort(-ratings.rating_counts, kind="stable")[:MOST_ITEMS]
        sample = ratings.sample_users(MOST_LIKES)
        chosen = sample.matrix(_interest(sample))[:, items]

        def gramian(block: slice) -> Any:
            rows = chosen[block]
            if rows.nnz < 20 * rows.shape[0]:
                return (rows.T @ rows).toarray()
            dense = rows.toarray()
            return dense.T @ dense

        # Blocks of equal work: few users if they have many ratings.
        size = max(1, 300_000 * chosen.shape[0] // max(chosen.nnz, 1))
        total: Any = sum(map_blocks(gramian, row_blocks(chosen.shape[0], size)))
        weights = regress(total, PENALTY)
        strongest = np.argsort(-np.abs(weights), axis=1)[:, :MOST_LINKS]
        cells = np.repeat(items, strongest.shape[1]), items[strongest].ravel()
        values = np.take_along_axis(weights, strongest, 1).ravel()
        return Links(sp.csr_array((values, cells), (len(ratings.items),) * 2))


def _interest(ratings: Interactions) -> Floats:
    """A lukewarm rating shows half the interest of a like."""
    warmth = ratings.warmth
    return np.where(ratings.liked, 1, np.where(warmth > 0, np.float32(0.5), np.float32(0)))


INPUTS = [
    Input(
        "together",
        RatedTogether(),
        prior={"random": 1.5},
        needs=lambda ratings: not ratings.timed,
        stores=(Links,),
    )
]

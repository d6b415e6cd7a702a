"""`category`: the best-liked items of the categories that a user likes, and a list that
keeps to their mix of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from propcache import cached_property

from recsys.compute.arrays import Floats, Ints, starts_of
from recsys.dataset.interactions import Interactions
from recsys.models.calibration import calibrate
from recsys.models.contract import Indexed, Input
from recsys.models.validation import check_array, check_sparse
from recsys.search.shortlist import NO_ITEM, Excluded
from recsys.search.sums import Sums, rows_of

FAVOURITES = 60  # of each category
RECENT_RATINGS = 100
DOUBT = 0.75  # standard errors that are taken off a count
OUTWEIGH = 5  # dislikes for each like
SLIGHT = 0.15  # a smaller wish would hardly move an item
HALF_LIFE = 30  # of a rating, in steps back from the user's last


@dataclass(frozen=True)
class Categories(Indexed):
    members: sp.csr_array  # items × categories
    favourites: sp.csr_array  # categories × items
    usual: Floats  # the share of all likes that is in each category

    tag = "categories/1"

    def check(self, items: int) -> None:
        check_sparse(self.members, items, None)
        check_sparse(self.favourites, self.members.shape[1], items)
        check_array(self.usual, self.members.shape[1])

    @cached_property
    def index(self) -> Sums:
        return Sums(self.favourites)

    def embed(self, history: Interactions) -> sp.csr_array:
        """users × categories: the share of the user's likes that is surely in each, and below 0
        where dislikes far outweigh likes."""
        last = history.newest(RECENT_RATINGS)
        weights = 0.5 ** (last.steps_back() / HALF_LIFE)
        liked = last.matrix(weights * last.liked)
        likes = liked @ self.members
        dislikes = last.matrix(weights * (-last.warmth).clip(0)) @ self.members
        # A fan of a category rates many of its items, and dislikes many.
        mix = _surely(likes) - _surely((dislikes - OUTWEIGH * likes).maximum(0))
        mix.data /= np.repeat(np.maximum(liked.sum(axis=1), 1), np.diff(mix.indptr))
        return mix

    def rescore(self, history: Interactions, items: Ints, scores: Floats, n: int) -> Floats:
        """A category that everybody likes says less about a user, and needs less help."""
        wishes, scores = self.embed(history), scores.copy()
        usual = self.usual[wishes.indices] / 2 * (wishes.data > 0)
        wishes.data = np.where(usual > 0, (wishes.data - usual).clip(0) / (1 - usual), wishes.data)
        wishes.data[np.abs(wishes.data) < SLIGHT] = 0
        wishes.eliminate_zeros()
        calibrate(rows_of(wishes), rows_of(self.members), len(self.usual), items, scores)
        return scores


def _surely(counts: sp.csr_array) -> sp.csr_array:
    return (counts - DOUBT * counts.sqrt()).maximum(0)


class Category:
    def fit(self, ratings: Interactions, start: Any = None) -> Categories:
        members = ratings.catalogue.categories
        shares = members.copy()
        shares.data /= np.repeat(members.sum(axis=1), np.diff(members.indptr))
        # The root keeps an item that fits the user's mix ahead of a merely famous one.
        appeal = (shares.T * np.sqrt(ratings.like_counts, dtype=np.float32)).tocsr()
        count, items = appeal.shape
        nothing = Excluded.only(np.zeros(items, bool), count)
        best = Sums(appeal).best(sp.eye_array(count, format="csr"), nothing, FAVOURITES)
        real = best.items != NO_ITEM
        scores = best.scores / np.maximum(best.scores[:, :1], np.float32(1))
        parts = scores[real], best.items[real], starts_of(real.sum(axis=1))
        usual = (ratings.like_counts @ members / ratings.likes.nnz).astype(np.float32)
        return Categories(members, sp.csr_array(parts, appeal.shape), usual)


INPUTS = [
    Input(
        "category",
        Category(),
        prior={"nightly": 0.15, "fresh": 0.15, "taste": 0.1, "random": 0.1},
        reason="category",
        needs=lambda ratings: ratings.catalogue.categories.nnz > 0,
        stores=(Categories,),
    )
]

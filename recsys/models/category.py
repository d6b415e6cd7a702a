"""`category`: the best-liked items of the categories that a user likes, and a list that
keeps to their mix of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from propcache import cached_property

from recsys.compute.arrays import Flags, Floats, Ints, starts_of
from recsys.compute.kernels import inlined, kernel
from recsys.compute.validation import check_array, check_sparse
from recsys.dataset.interactions import Interactions
from recsys.models.calibration import calibrate
from recsys.models.contract import Indexed, Input
from recsys.search.shortlist import NO_ITEM, Excluded
from recsys.search.sums import Rows, Sums, rows_of

FAVOURITES = 60  # of each category
RECENT_RATINGS = 100
DOUBT = 0.75  # standard errors that are taken off a count
OUTWEIGH = 5  # dislikes for each like
SLIGHT = 0.15  # a smaller wish would hardly move an item
HALF_LIFE = 30  # of a rating, in steps back from the user's last
FADING = (0.5 ** (np.arange(RECENT_RATINGS) / HALF_LIFE)).astype(np.float32)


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
        entries = last.starts, last.columns, last.liked, last.warmth
        parts = _mixes(*entries, rows_of(self.members), len(self.usual), FADING)
        return sp.csr_array(parts, (len(last.users), len(self.usual)))

    def rescore(self, history: Interactions, items: Ints, scores: Floats, n: int) -> Floats:
        """A category that everybody likes says less about a user, and needs less help."""
        wishes, scores = self.embed(history), scores.copy()
        usual = self.usual[wishes.indices] / 2 * (wishes.data > 0)
        wishes.data = np.where(usual > 0, (wishes.data - usual).clip(0) / (1 - usual), wishes.data)
        wishes.data[np.abs(wishes.data) < SLIGHT] = 0
        wishes.eliminate_zeros()
        calibrate(rows_of(wishes), rows_of(self.members), len(self.usual), items, scores)
        return scores


@kernel
def _mixes(
    starts: Ints, columns: Ints, liked: Flags, warmth: Floats, members: Rows, categories: int,
    fading: Floats,
) -> tuple[Floats, Ints, Ints]:  # fmt: skip
    """The parts of a sparse users × categories matrix."""
    room = (members[0][columns + 1] - members[0][columns]).sum() + 1
    shares, found = np.empty(room, np.float32), np.empty(room, np.int32)
    edges, met_by = np.zeros(len(starts), np.int32), np.full(categories, -1, np.int32)
    likes, dislikes, count = np.zeros(categories), np.zeros(categories), 0
    for user in range(len(starts) - 1):
        total, met = 0.0, count
        for k in range(starts[user], starts[user + 1]):
            weight = fading[starts[user + 1] - 1 - k]
            total += weight * liked[k]
            for j in range(members[0][columns[k]], members[0][columns[k] + 1]):
                category = np.uint32(members[1][j])
                found[met] = category
                met += met_by[category] != user
                met_by[category] = user
                likes[category] += weight * liked[k]
                dislikes[category] += weight * max(-warmth[k], 0)
        for category in found[count:met]:
            # A fan of a category rates many of its items, and dislikes many.
            against = max(dislikes[category] - OUTWEIGH * likes[category], 0)
            share = (_surely(likes[category]) - _surely(against)) / max(total, 1)
            shares[count], found[count], likes[category], dislikes[category] = share, category, 0, 0
            count += share != 0
        edges[user + 1] = count
    return shares[:count], found[:count], edges


@inlined
def _surely(count: float) -> float:
    return float(max(count - DOUBT * np.sqrt(count), 0))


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

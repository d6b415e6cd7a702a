"""`lfm`: a user's taste for an item is the dot product of their latent factors."""

from dataclasses import dataclass

import numpy as np
from propcache import cached_property

from recsys.compute.arrays import Floats
from recsys.dataset.interactions import Interactions
from recsys.models import als
from recsys.models.contract import Indexed, Items
from recsys.search.dots import Dots, dots_of_pairs, strongest
from recsys.settings.models import LfmSettings

FOLD_IN_STEPS = 12  # at most; a row stops once it is solved
SAMPLED_LIKES = 1_000_000


@dataclass(frozen=True)
class Factors(Indexed):
    item_vectors: Floats  # their Gramian is diagonal
    weight: float
    penalty: float
    likes: int  # how many it was fitted on

    @cached_property
    def index(self) -> Dots:
        return Dots(self.item_vectors)

    @cached_property
    def _diagonal(self) -> Floats:
        return als.squares(self.item_vectors)

    @cached_property
    def _pulls(self) -> Floats:
        """(QᵀQ + λI)⁻¹ q, for each item."""
        return self.item_vectors / (self._diagonal + np.float32(self.penalty))

    @property
    def all_alive(self) -> bool:
        """Whether the penalty has left every factor of some use."""
        return bool(self._diagonal.min() > 1e-3 * self._diagonal.max())

    def embed(self, history: Interactions) -> Floats:
        users = np.zeros((len(history.users), self.item_vectors.shape[1]), np.float32)
        likes, base = als.cut(history.likes), self._diagonal + np.float32(self.penalty)
        als.solve(likes, self.item_vectors, base, self.weight, FOLD_IN_STEPS, users)
        return users

    def user_vectors(self, users: Floats) -> Floats:
        return users

    def because(self, history: Interactions, users: Floats, items: Items) -> Items:
        """At its solution p = Σ (w − (w − 1) p·q) (QᵀQ + λI)⁻¹ q over the user's likes, so a
        score splits exactly into one part for each like."""
        starts, likes = history.likes.indptr, history.likes.indices
        fitted = dots_of_pairs(starts, likes, users, self.item_vectors)
        shares = np.float32(self.weight) - np.float32(self.weight - 1) * fitted
        return strongest(starts, likes, shares, self._pulls, self.item_vectors, items)


class Lfm(LfmSettings):
    def fit(self, ratings: Interactions, start: Factors | None = None) -> Factors:
        (weight, penalty), likes = self.guess(ratings), ratings.likes
        if start is None and likes.nnz > 2 * SAMPLED_LIKES:  # the early sweeps need no more
            sample = sample_users(ratings, SAMPLED_LIKES)
            start = self.for_sample(weight, penalty, sample, ratings).fit(sample)
        random = np.random.default_rng(self.seed)
        items = random.standard_normal((likes.shape[1], self.factors), np.float32)
        items *= np.float32(0.01) * (ratings.like_counts > 0)[:, None]
        sweeps = self.sweeps
        if start is not None:
            share = start.likes / likes.nnz
            items = np.where(start.item_vectors, start.item_vectors / share**0.25, items / 10)
            if (start.weight, start.penalty) == (weight, penalty) and 0.95 < share < 1:
                sweeps = 1
        vectors = als.factorise(likes, items, weight, penalty, sweeps, cold=start is None)
        return Factors(vectors, weight, penalty, likes.nnz)

    def for_sample(
        self, weight: float, penalty: float, sample: Interactions, ratings: Interactions
    ) -> "Lfm":
        """The penalty is weighed against singular values, which a sample shrinks by √share."""
        share = sample.likes.nnz / ratings.likes.nnz
        return self.model_copy(update={"weight": weight, "penalty": penalty * share**0.5})

    def guess(self, ratings: Interactions) -> tuple[float, float]:
        """Weight and penalty: as set, or else a guess from the data."""
        weight = self.weight or 3.0
        # The penalty should remove what chance explains, and the largest singular value that
        # chance gives is near the root of the most liked item's count.
        chance = float(np.sqrt(ratings.like_counts.max()))
        return weight, self.penalty or round(1.15 * chance * (weight / 3) ** 0.7, 2)


def sample_users(ratings: Interactions, likes: int) -> Interactions:
    """Random users who have about so many likes between them; everybody, if that is all."""
    if ratings.likes.nnz <= likes:
        return ratings
    order = np.random.default_rng(0).permutation(len(ratings.users))
    enough = np.searchsorted(np.cumsum(np.diff(ratings.likes.indptr)[order]), likes)
    return ratings.rows(np.sort(order[: enough + 1]))

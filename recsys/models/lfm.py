"""`lfm`: a user's taste for an item is the dot product of their latent factors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys.arrays import Floats
from recsys.interactions import Interactions
from recsys.models import als
from recsys.models.contract import Indexed, Items
from recsys.search.dots import Dots, dots_of_pairs, strongest
from recsys.settings.models import LfmSettings

FOLD_IN_STEPS = 12  # at most; a row stops once it is solved


@dataclass(frozen=True)
class Factors(Indexed):
    item_vectors: Floats  # their Gramian is diagonal
    weight: float
    penalty: float

    @cached_property
    def index(self) -> Dots:
        return Dots(self.item_vectors)

    @property
    def item_count(self) -> int:
        return len(self.item_vectors)

    @cached_property
    def _diagonal(self) -> Floats:
        return als.squares(self.item_vectors)

    @cached_property
    def _pulls(self) -> Floats:
        """(QᵀQ + λI)⁻¹ q, for each item."""
        return self.item_vectors / (self._diagonal + np.float32(self.penalty))

    def embed(self, history: Interactions) -> Floats:
        users = np.zeros((len(history.users), self.item_vectors.shape[1]), np.float32)
        settings = self.weight, self.penalty, FOLD_IN_STEPS, self._diagonal
        als.solve(history.likes, self.item_vectors, users, *settings)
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
        weight, penalty = self.guess(ratings)
        noise = np.random.default_rng(self.seed).random(
            (len(ratings.items), self.factors), np.float32
        )
        noise *= np.float32(0.01) * (ratings.like_counts > 0)[:, None]
        # Noise in the factors that are zero lets a smaller penalty bring them back.
        items = noise if start is None else np.where(start.item_vectors, start.item_vectors, noise)
        vectors = als.factorise(ratings.likes, items, weight, penalty, self.sweeps)
        return Factors(vectors, weight, penalty)

    def guess(self, ratings: Interactions) -> tuple[float, float]:
        """Weight and penalty: as set, or else a guess from the amount of data."""
        weight = self.weight or 3.0
        usual = 35 * (ratings.likes.nnz / 50_000) ** 0.3 * (weight / 3) ** 0.7
        # A penalty past the largest singular value of the weighted likes leaves nothing.
        most = 0.8 * weight * float(np.sqrt(ratings.like_counts.max()))
        return weight, self.penalty or min(usual, most)

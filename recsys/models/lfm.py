"""`lfm`: a user's taste for an item is the dot product of their latent factors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from propcache import cached_property
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from recsys.compute.arrays import Floats
from recsys.dataset.interactions import Interactions
from recsys.models import als
from recsys.models.checks import check_array, check_number
from recsys.models.contract import Indexed, Input, Values
from recsys.search.dots import Dots
from recsys.settings.section import Section

FOLD_IN_STEPS = 12  # at most; a row stops once it is solved
SAMPLED_LIKES = 1_000_000
HEAVIEST = 300  # of the weights that tuning tries


@dataclass(frozen=True)
class Factors(Indexed):
    item_vectors: Floats  # their Gramian is diagonal
    weight: float
    penalty: float
    likes: int  # how many it was fitted on

    tag = "lfm/1"

    def check(self, items: int) -> None:
        check_array(self.item_vectors, items, None)
        check_number(self.item_vectors.shape[1], 1, 1024)
        check_number(self.weight, 1, 10_000)
        check_number(self.penalty, 0)

    @cached_property
    def index(self) -> Dots:
        return Dots(self.item_vectors)

    @cached_property
    def _diagonal(self) -> Floats:
        return als.squares(self.item_vectors)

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


class Lfm(Section):
    factors: Annotated[int, Field(ge=1, le=1024)] = 64
    """Length of a user or item vector."""
    weight: Annotated[float, Field(ge=1, le=10_000)] | None = None
    """Weight of a like, against 1 for any other pair. Unset, it is tuned."""
    penalty: PositiveFloat | None = None
    """The L2 penalty λ. Unset, it is tuned."""
    sweeps: PositiveInt = 20
    """Most sweeps of ALS; it stops sooner once the loss settles."""
    seed: NonNegativeInt = 0

    def fit(self, ratings: Interactions, start: Factors | None = None) -> Factors:
        (weight, penalty), likes = self.guess(ratings).values(), ratings.likes
        if start is None and likes.nnz > 2 * SAMPLED_LIKES:  # the early sweeps need no more
            start = self.trials(ratings)({"weight": weight, "penalty": penalty}, None)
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

    def guess(self, ratings: Interactions) -> Values:
        weight = self.weight or 3.0
        # The penalty should remove what chance explains, and the largest singular value that
        # chance gives is near the root of the most liked item's count.
        chance = float(np.sqrt(ratings.like_counts.max()))
        penalty = self.penalty or round(1.15 * chance * (weight / 3) ** 0.7, 2)
        return {"weight": weight, "penalty": penalty}

    def moves(self) -> list[list[Values]]:
        if self.penalty:
            return [] if self.weight else [[{"weight": 2}, {"weight": 1 / 2}]]
        coarse: list[Values] = [{"penalty": 1.6}, {"penalty": 1 / 1.6}]
        if not self.weight:  # a heavier weight wants a heavier penalty
            coarse = [{"weight": 2.5, "penalty": 2}, *coarse, {"weight": 1 / 2.5, "penalty": 1 / 2}]
        return [coarse, [{"penalty": 1 / 1.25}, {"penalty": 1.25}]]

    def allows(self, values: Values) -> bool:
        return bool(self.weight) or 1 <= values["weight"] <= HEAVIEST

    def trials(self, ratings: Interactions) -> Callable[[Values, Factors | None], Factors]:
        """On a sample of users. The penalty is weighed against singular values, which a sample
        shrinks by the root of its share."""
        sample = ratings.sample_users(SAMPLED_LIKES)
        shrink = (sample.likes.nnz / ratings.likes.nnz) ** 0.5

        def fit(values: Values, start: Factors | None) -> Factors:
            scaled = self.model_copy(update={**values, "penalty": values["penalty"] * shrink})
            # A crushed factor is slow to come back, which would count against a lighter penalty.
            return scaled.fit(sample, start if start and start.all_alive else None)

        return fit

    def with_values(self, values: Values) -> Self:
        weight, penalty = round(values["weight"], 3), float(f"{values['penalty']:.4g}")
        return self.model_copy(
            update={"weight": self.weight or weight, "penalty": self.penalty or penalty}
        )


INPUTS = [
    Input(
        "lfm",
        Lfm(),
        prior={"nightly": 0.7, "fresh": 0.35, "taste": 1.0, "random": 0.8},
        role="model",
        stores=(Factors,),
    )
]

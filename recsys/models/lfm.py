"""`lfm`: a user's taste for an item is the dot product of their latent factors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import scipy.sparse as sp
from propcache import cached_property
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from recsys.compute.arrays import Floats, starts_of
from recsys.compute.validation import check_array, check_number
from recsys.dataset.interactions import Interactions
from recsys.dataset.kinds import CART, RATING, VIEW
from recsys.models import als
from recsys.models.contract import Indexed, Input, Values
from recsys.search.dots import Dots
from recsys.settings.section import Section

FOLD_IN_STEPS = 12  # at most; a row stops once it is solved
SAMPLED_LIKES = 1_000_000
GLANCES = {"view": (VIEW, 0.25), "cart": (CART, 0.5)}  # the kind, and a first guess
HEAVIEST = 300  # of the weights that tuning tries


@dataclass(frozen=True)
class Factors(Indexed):
    item_vectors: Floats  # their Gramian is diagonal
    weight: float
    penalty: float
    likes: int  # how many it was fitted on
    view: float = 0.0  # what each is of a like
    cart: float = 0.0

    tag = "lfm/1"

    def check(self, items: int) -> None:
        check_array(self.item_vectors, items, None)
        check_number(self.item_vectors.shape[1], 1, 1024)
        check_number(self.weight, 1, 10_000)
        check_number(self.penalty, 0)
        check_number(self.view, 0, 1)
        check_number(self.cart, 0, 1)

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
        likes, base = (
            als.cut(_interest(history, self.view, self.cart)),
            self._diagonal + np.float32(self.penalty),
        )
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
    view: Annotated[float, Field(ge=0, le=1)] | None = None
    """What a view is of a like. Unset, it is tuned."""
    cart: Annotated[float, Field(ge=0, le=1)] | None = None
    """Likewise for a cart."""
    sweeps: PositiveInt = 20
    """Most sweeps of ALS; it stops sooner once the loss settles."""
    seed: NonNegativeInt = 0

    def fit(self, ratings: Interactions, start: Factors | None = None) -> Factors:
        values = self.guess(ratings)
        weight, penalty, (view, cart) = (
            values["weight"],
            values["penalty"],
            (values.get(k, 0.0) for k in GLANCES),
        )
        likes = _interest(ratings, view, cart)
        if start is None and likes.nnz > 2 * SAMPLED_LIKES:  # the early sweeps need no more
            start = self.trials(ratings)(values, None)
        counts = ratings.like_counts if ratings.kinds is None else ratings.rating_counts
        random = np.random.default_rng(self.seed)
        items = random.standard_normal((likes.shape[1], self.factors), np.float32)
        items *= np.float32(0.01) * (counts > 0)[:, None]
        sweeps = self.sweeps
        if start is not None:
            share = start.likes / likes.nnz
            items = np.where(start.item_vectors, start.item_vectors / share**0.25, items / 10)
            if (start.weight, start.penalty) == (weight, penalty) and 0.95 < share < 1:
                sweeps = 1
        vectors = als.factorise(likes, items, weight, penalty, sweeps, cold=start is None)
        return Factors(vectors, weight, penalty, likes.nnz, view, cart)

    def guess(self, ratings: Interactions) -> Values:
        weight = self.weight or 3.0
        # The penalty should remove what chance explains, and the largest singular value that
        # chance gives is near the root of the most liked item's count.
        chance = float(np.sqrt(ratings.like_counts.max()))
        penalty = self.penalty or round(1.15 * chance * (weight / 3) ** 0.7, 2)
        glances = {
            name: usual if getattr(self, name) is None else getattr(self, name)
            for name, (kind, usual) in GLANCES.items()
            if ratings.kinds is not None and not ratings.browsing and (ratings.kinds == kind).any()
        }
        return {"weight": weight, "penalty": penalty, **glances}

    def moves(self, ratings: Interactions) -> list[list[Values]]:
        unset = [
            name for name in self.guess(ratings) if name in GLANCES and getattr(self, name) is None
        ]
        return [[{name: step} for name in unset for step in (2, 1 / 3)], *self._moves()]

    def _moves(self) -> list[list[Values]]:
        if self.penalty:
            return [] if self.weight else [[{"weight": 2}, {"weight": 1 / 2}]]
        coarse: list[Values] = [{"penalty": 1.6}, {"penalty": 1 / 1.6}]
        if not self.weight:  # a heavier weight wants a heavier penalty
            coarse = [{"weight": 2.5, "penalty": 2}, *coarse, {"weight": 1 / 2.5, "penalty": 1 / 2}]
        return [coarse, [{"penalty": 1 / 1.25}, {"penalty": 1.25}]]

    def allows(self, values: Values) -> bool:
        within = bool(self.weight) or 1 <= values["weight"] <= HEAVIEST
        return within and all(values.get(name, 0) <= 1 for name in GLANCES)

    def trials(self, ratings: Interactions) -> Callable[[Values, Factors | None], Factors]:
        """On a sample of users. The penalty is weighed against singular values, which a sample
        shrinks by the root of its share."""
        sample = ratings.sample_users(SAMPLED_LIKES)
        shrink = float(sample.interest_counts.sum() / ratings.interest_counts.sum()) ** 0.5

        def fit(values: Values, start: Factors | None) -> Factors:
            scaled = self.model_copy(update={**values, "penalty": values["penalty"] * shrink})
            # A crushed factor is slow to come back, which would count against a lighter penalty.
            return scaled.fit(sample, start if start and start.all_alive else None)

        return fit

    def with_values(self, values: Values) -> Self:
        unset = {name: value for name, value in values.items() if getattr(self, name) is None}
        return self.model_copy(update={name: float(f"{v:.4g}") for name, v in unset.items()})


def _interest(ratings: Interactions, view: float, cart: float) -> sp.csr_array:
    """users × items: 1 for a like, and less for a view or a cart."""
    if ratings.kinds is None or not (view or cart):
        return ratings.likes
    of_kinds = np.zeros(RATING + 1, np.float32)
    of_kinds[[VIEW, CART]] = view, cart
    shares = np.maximum(of_kinds[ratings.kinds], ratings.liked)
    kept = shares > 0
    parts = shares[kept], ratings.columns[kept], starts_of(ratings.count_in_rows(kept))
    return sp.csr_array(parts, ratings.shape)


INPUTS = [
    Input(
        "lfm",
        Lfm(),
        prior={"nightly": 0.7, "fresh": 0.35, "taste": 1.0, "random": 0.8},
        role="model",
        stores=(Factors,),
    )
]

"""`lfm-sgd`: latent factors as the textbook trains them, by SGD on the cosine."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
import scipy.sparse as sp
from propcache import cached_property
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from recsys.compute.arrays import Flags, Floats, Ints, unit
from recsys.compute.kernels import kernel
from recsys.compute.simd import prefetch
from recsys.compute.validation import check_array, check_number, demand
from recsys.dataset.interactions import Interactions
from recsys.errors import BadData
from recsys.models.contract import Indexed, Input
from recsys.models.known_users import KnownUsers
from recsys.progress import steps
from recsys.search.dots import Dots
from recsys.settings.section import Section

# On large data, p and q feed each other's growth without end. A cosine ignores length, so cap it.
LONGEST = 100
AHEAD = 4  # samples, whose items are fetched while this one is worked on


@dataclass(frozen=True)
class CosineFactors(Indexed):
    item_vectors: Floats
    averages: Floats  # each item's average rating
    rates: Floats  # α of each epoch
    penalty: float
    first_guess: Floats  # where a folded-in user starts
    known: KnownUsers
    known_vectors: Floats

    tag = "lfm-sgd/1"

    def check(self, items: int) -> None:
        demand(type(self.known) is KnownUsers, "the users are missing")
        check_array(self.first_guess, None)
        check_array(self.item_vectors, items, len(self.first_guess))
        check_array(self.known_vectors, len(self.known.ids), len(self.first_guess))
        check_array(self.averages, items)
        check_array(self.rates, None)
        check_number(self.penalty, 0)

    @cached_property
    def index(self) -> Dots:
        return Dots(unit(self.item_vectors))

    def embed(self, history: Interactions) -> Floats:
        """The trained vector where it still fits; else the same descent, with items held still."""
        places = self.known.places(history)
        trained = self.known.unchanged(history, places)
        users = np.zeros((len(places), len(self.first_guess)), np.float32)
        users[trained] = self.known_vectors[places[trained]]
        if not trained.all():
            samples = balanced_samples(history.rows(np.flatnonzero(~trained)), self.averages)
            folded = self.first_guess * (np.diff(samples.indptr) > 0)[:, None]
            for rate in self.rates:
                descend(samples, folded, self.item_vectors, rate, self.penalty, move_items=False)
            users[~trained] = folded
        return users

    def query(self, users: Floats) -> Floats:
        return unit(users)

    def user_vectors(self, users: Floats) -> Floats:
        return users

    def without(self, users: Collection[Any]) -> Self:
        others = ~self.known.ids.isin(users)
        if others.all():
            return self
        return replace(
            self, known=self.known.keep(others), known_vectors=self.known_vectors[others]
        )


class LfmSgd(Section):
    factors: Annotated[int, Field(ge=1, le=1024)] = 50
    penalty: NonNegativeFloat = 0.01
    epochs: PositiveInt = 50
    rate: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The learning rate α of the first epoch."""
    decay: Annotated[float, Field(gt=0, le=1)] = 0.9
    """Multiplies the rate after each epoch."""
    seed: NonNegativeInt = 0

    def fit(self, ratings: Interactions, start: Any = None) -> CosineFactors:
        totals = np.bincount(ratings.columns, ratings.ratings.data, len(ratings.items))
        averages = (totals / np.maximum(ratings.rating_counts, 1)).astype(np.float32)
        samples = balanced_samples(ratings, averages)
        if not has_samples(ratings):
            raise BadData(
                "lfm-sgd learns from users who have both likes and dislikes, and there are none"
                f" ({ratings.scale}). Use --models lfm."
            )
        random = np.random.default_rng(self.seed)
        users, items = (
            random.standard_normal((n, self.factors), np.float32) for n in ratings.shape
        )
        first_guess = random.standard_normal(self.factors, np.float32)
        users[np.diff(samples.indptr) == 0] = 0  # a random vector would give random lists
        items[np.bincount(samples.indices, minlength=len(items)) == 0] = 0
        rates = (self.rate * self.decay ** np.arange(self.epochs)).astype(np.float32)
        for rate in steps(rates):
            descend(samples, users, items, rate, self.penalty, move_items=True)
        known = KnownUsers.of(ratings)
        return CosineFactors(items, averages, rates, self.penalty, first_guess, known, users)


def has_samples(ratings: Interactions) -> bool:
    likes = np.diff(ratings.likes.indptr)
    return bool(np.any((likes > 0) & (likes < ratings.sizes)))


def balanced_samples(ratings: Interactions, averages: Floats) -> sp.csr_array:
    """users × items labels: n = min(likes, dislikes) of a user's newest likes as 1, and their n
    dislikes with the highest average rating as an explicit 0."""
    chosen = ratings.keep(_choose(ratings.starts, ratings.liked, averages[ratings.columns]))
    return chosen.matrix(chosen.liked)


def descend(
    samples: sp.csr_array, users: Floats, items: Floats, rate: float, penalty: float,
    *, move_items: bool,
) -> None:  # fmt: skip
    """One epoch, in place: δ = y − cos(p, q); p += α(δq − λp); q += α(δp − λq)."""
    rows = samples.indptr, samples.indices, samples.data
    _descend(*rows, users, items, np.float32(rate), np.float32(penalty), move_items)


@kernel
def _choose(starts: Ints, liked: Flags, averages: Floats) -> Flags:
    chosen = np.zeros(len(liked), np.bool_)
    for user in range(len(starts) - 1):
        first, stop = starts[user], starts[user + 1]
        likes = first + np.flatnonzero(liked[first:stop])
        dislikes = first + np.flatnonzero(~liked[first:stop])
        hardest = np.argsort(-averages[dislikes], kind="mergesort")
        for k in range(min(len(likes), len(dislikes))):
            chosen[likes[-1 - k]] = chosen[dislikes[hardest[k]]] = True
    return chosen


@kernel
def _descend(
    starts: Ints, columns: Ints, labels: Floats, users: Floats, items: Floats,
    rate: np.float32, penalty: np.float32, move_items: bool,
) -> None:  # fmt: skip
    size, one, longest = users.shape[1], np.float32(1), np.float32(LONGEST)
    kept = one - rate * penalty
    for user in range(len(users)):
        for k in range(starts[user], starts[user + 1]):
            prefetch(items, columns[min(k + AHEAD, len(columns) - 1)] * size)
            item = np.uint32(columns[k])
            pq = pp = qq = np.float32(0)
            for f in range(size):
                p, q = users[user, f], items[item, f]
                pq, pp, qq = pq + p * q, pp + p * p, qq + q * q
            pull = rate * (labels[k] - pq / max(np.sqrt(pp * qq), np.float32(1e-12)))
            cap_p = min(one, longest / np.sqrt(pp))
            cap_q = min(one, longest / np.sqrt(qq)) if move_items else one
            for f in range(size):
                q = cap_q * items[item, f]
                users[user, f] = p = kept * cap_p * users[user, f] + pull * q
                if move_items:
                    items[item, f] = kept * q + pull * p


INPUTS = [
    Input(
        "lfm-sgd",
        LfmSgd(),
        prior={"nightly": 0.3, "fresh": 0.3, "taste": 0.3, "random": 0.3},
        role="model",
        needs=has_samples,
        stores=(CosineFactors, KnownUsers),
    )
]

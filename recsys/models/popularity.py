"""Models that are the same for everybody: what is liked most, and what is liked lately."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from propcache import cached_property

from recsys.compute.arrays import Doubles, Flags, Floats, Ints, Seconds
from recsys.compute.kernels import kernel
from recsys.dataset.clock import Clock
from recsys.dataset.interactions import Interactions
from recsys.models.contract import Indexed
from recsys.search.shared import Shared


@dataclass(frozen=True)
class ItemScores(Indexed):
    scores: Floats
    reason: str | None = "popular"  # None: it only adjusts other scores

    @cached_property
    def index(self) -> Shared:
        return Shared(self.scores)

    def embed(self, history: Interactions) -> Floats:
        return np.empty((len(history.users), 0), np.float32)


class Popular:
    """An item's number of likes."""

    def fit(self, ratings: Interactions, start: Any = None) -> ItemScores:
        return ItemScores(ratings.like_counts.astype(np.float32))


class LikeShare:
    """The share of an item's ratings that are likes, pulled toward the share among all."""

    def fit(self, ratings: Interactions, start: Any = None) -> ItemScores:
        likes, counts, pull = ratings.like_counts, ratings.rating_counts, 10
        shares = (likes + pull * likes.sum() / len(ratings)) / (counts + pull)
        return ItemScores(shares.astype(np.float32), None)


@dataclass(frozen=True)
class Trending:
    """An item's likes, each halved for every `half_life` of age."""

    half_life: float
    dislikes_too: bool = False

    def fit(self, ratings: Interactions, start: Any = None) -> ItemScores:
        clock = Clock.of(ratings)
        # Weights come from a table over the last twelve half-lives; older ones are as good as 0.
        first, last = clock.time_at(12 * self.half_life), clock.time_at(0)
        moments = np.linspace(first, last, min(last - first, 1 << 16) + 1)
        weights = 0.5 ** (clock.ages(moments) / self.half_life)
        counted = np.ones(len(ratings), bool) if self.dislikes_too else ratings.liked
        scores = np.zeros(len(ratings.items))
        _add_weights(ratings.columns, ratings.times, counted, first, last, weights, scores)
        return ItemScores(scores.astype(np.float32), "trending")


@dataclass(frozen=True)
class Newness:
    """1 for an item first rated just now, halved for every `half_life` of age."""

    half_life: float

    def fit(self, ratings: Interactions, start: Any = None) -> ItemScores:
        first = _first_times(ratings.columns, ratings.times, len(ratings.items))
        scores = 0.5 ** (Clock.of(ratings).ages(first) / self.half_life)
        return ItemScores(scores.astype(np.float32), None)


@kernel
def _add_weights(
    columns: Ints, times: Seconds, counted: Flags, first: int, last: int, weights: Doubles,
    scores: Doubles,
) -> None:  # fmt: skip
    """`weights` are for evenly spaced times from `first` to `last`."""
    per_second = (len(weights) - 1) / max(last - first, 1)
    for k in range(len(columns)):
        if times[k] >= first:
            place = min(int((times[k] - first) * per_second), len(weights) - 1)
            scores[columns[k]] += counted[k] * weights[place]


@kernel
def _first_times(columns: Ints, times: Seconds, items: int) -> Seconds:
    first = np.zeros(items, np.uint32)
    for k in range(len(columns)):
        if times[k] > 0 and (first[columns[k]] == 0 or times[k] < first[columns[k]]):
            first[columns[k]] = times[k]
    return first

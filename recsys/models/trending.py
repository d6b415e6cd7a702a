"""`trending`, `trending-slow`, `regulars` and `buzz`: what is liked lately."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from recsys.compute.arrays import Doubles, Flags, Floats, Ints, Seconds
from recsys.compute.kernels import kernel
from recsys.dataset.influence import DAY
from recsys.dataset.interactions import Interactions
from recsys.models.contract import Input, has_times
from recsys.models.popular import ItemScores


@dataclass(frozen=True)
class Trending:
    """An item's likes, each halved for every `half_life` of age."""

    half_life: float
    lukewarm_too: bool = False
    of_regulars: bool = False  # leaves out each account's first day

    def fit(self, ratings: Interactions, start: Any = None) -> ItemScores:
        counted = ratings.warm if self.lukewarm_too else ratings.liked
        after = ratings.log.crowds.firsts + DAY if self.of_regulars else None
        return faded_sums(ratings, counted, self.half_life, after)


def faded_sums(
    ratings: Interactions, counted: Flags, half_life: float, after: Seconds | None = None
) -> ItemScores:
    """For each item, the influence of its counted entries, halved for every `half_life` of age.

    Each user's entries count only from their time in `after`.
    """
    clock, scores = ratings.clock, np.zeros(len(ratings.items))
    # Weights come from a table over the last twelve half-lives; older ones are as good as 0.
    first, last = clock.time_at(12 * half_life), clock.time_at(0)
    moments = np.linspace(first, last, min(last - first, 1 << 16) + 1)
    weights = 0.5 ** (clock.ages(moments) / half_life)
    since = np.full(len(ratings.users), first, np.uint32)
    since = since if after is None else np.maximum(since, after)
    entries = ratings.starts, ratings.columns, ratings.times, counted, ratings.influence
    _add_weights(*entries, since, first, last, weights, scores)
    return ItemScores(scores.astype(np.float32))


@kernel
def _add_weights(
    starts: Ints, columns: Ints, times: Seconds, counted: Flags, influence: Floats, since: Seconds,
    first: int, last: int, weights: Doubles, scores: Doubles,
) -> None:  # fmt: skip
    """`weights` are for evenly spaced times from `first` to `last`."""
    per_second = (len(weights) - 1) / max(last - first, 1)
    for user in range(len(since)):
        k = starts[user + 1] - 1
        while k >= starts[user] and times[k] >= since[user]:
            place = min(int((times[k] - first) * per_second), len(weights) - 1)
            scores[columns[k]] += counted[k] * influence[k] * weights[place]
            k -= 1


_trend = partial(Input, reason="trending", personal=False, fashion=True, needs=has_times)
INPUTS = [
    _trend(
        "trending", Trending(0.02), {"nightly": 0.35, "fresh": 0.25, "again": 0.2}, role="baseline"
    ),
    _trend(
        "trending-slow",
        Trending(0.12),
        {"nightly": 0.3, "fresh": 0.1, "again": 0.0},
        role="baseline",
    ),
    _trend("regulars", Trending(0.1, of_regulars=True), {"nightly": 0.3}),
    _trend("buzz", Trending(0.005, lukewarm_too=True), {"nightly": 0.1, "fresh": 0.1}),
]

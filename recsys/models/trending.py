"""`trending`, `trending-slow`, `regulars` and `buzz`: what is liked lately."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from recsys.compute.arrays import Doubles, Floats, Ints, Seconds
from recsys.compute.kernels import kernel
from recsys.dataset.influence import DAY, first_times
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
        counted = (ratings.warmth > 0 if self.lukewarm_too else ratings.liked) * ratings.influence
        if self.of_regulars:
            firsts = first_times(ratings.log.starts, ratings.log.times)
            counted *= ratings.times > ratings.per_entry(firsts + DAY)
        return faded_sums(ratings, counted, self.half_life)


def faded_sums(ratings: Interactions, counted: Floats, half_life: float) -> ItemScores:
    """For each item, the sum of what its entries count, each halved for every `half_life`."""
    clock, scores = ratings.clock, np.zeros(len(ratings.items))
    # Weights come from a table over the last twelve half-lives; older ones are as good as 0.
    first, last = clock.time_at(12 * half_life), clock.time_at(0)
    moments = np.linspace(first, last, min(last - first, 1 << 16) + 1)
    weights = 0.5 ** (clock.ages(moments) / half_life)
    _add_weights(ratings.columns, ratings.times, counted, first, last, weights, scores)
    return ItemScores(scores.astype(np.float32))


@kernel
def _add_weights(
    columns: Ints, times: Seconds, counted: Floats, first: int, last: int, weights: Doubles,
    scores: Doubles,
) -> None:  # fmt: skip
    """`weights` are for evenly spaced times from `first` to `last`."""
    per_second = (len(weights) - 1) / max(last - first, 1)
    for k in range(len(columns)):
        if times[k] >= first:
            place = min(int((times[k] - first) * per_second), len(weights) - 1)
            scores[columns[k]] += counted[k] * weights[place]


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

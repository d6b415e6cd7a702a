"""`selling` and `selling-slow`: the trends, with a user's repeat purchases on other days too."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from recsys.compute.arrays import Flags, Ints, Seconds
from recsys.compute.kernels import kernel
from recsys.dataset.influence import DAY
from recsys.dataset.interactions import Interactions
from recsys.models.contract import Input
from recsys.models.popular import ItemScores
from recsys.models.trending import faded_sums


@dataclass(frozen=True)
class Selling:
    half_life: float

    def fit(self, ratings: Interactions, start: Any = None) -> ItemScores:
        log = ratings.log
        counted = _first_of_day(log.starts, log.columns, log.times, log.liked, len(log.items))
        return faded_sums(log, counted, self.half_life)


@kernel
def _first_of_day(starts: Ints, columns: Ints, times: Seconds, liked: Flags, items: int) -> Flags:
    """Of a user's likes of one item in a day, the first."""
    first, last = np.zeros(len(columns), np.bool_), np.full(items, -1, np.int32)
    for user in range(len(starts) - 1):
        for k in range(starts[user], starts[user + 1]):
            if liked[k]:
                before, last[columns[k]] = last[columns[k]], k
                first[k] = before < starts[user] or times[before] // DAY < times[k] // DAY
    return first


_selling = partial(
    Input,
    prior={"nightly": 0.1, "fresh": 0.1, "again": 0.1},
    reason="trending",
    needs=lambda ratings: ratings.kinds is not None and ratings.timed,
    personal=False,
    fashion=True,
)
INPUTS = [_selling("selling", Selling(0.03)), _selling("selling-slow", Selling(0.3))]

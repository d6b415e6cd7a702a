"""`newness`: how lately an item was first rated."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys.compute.arrays import Ints, Seconds
from recsys.compute.kernels import kernel
from recsys.dataset.clock import Clock
from recsys.dataset.interactions import Interactions
from recsys.models.contract import Input, has_times
from recsys.models.popular import ItemScores


@dataclass(frozen=True)
class Newness:
    """1 for an item first rated just now, halved for every `half_life` of age."""

    half_life: float

    def fit(self, ratings: Interactions, start: Any = None) -> ItemScores:
        first = _first_times(ratings.columns, ratings.times, len(ratings.items))
        scores = 0.5 ** (Clock.of(ratings).ages(first) / self.half_life)
        return ItemScores(scores.astype(np.float32))


@kernel
def _first_times(columns: Ints, times: Seconds, items: int) -> Seconds:
    first = np.zeros(items, np.uint32)
    for k in range(len(columns)):
        if times[k] > 0 and (first[columns[k]] == 0 or times[k] < first[columns[k]]):
            first[columns[k]] = times[k]
    return first


INPUTS = [
    Input(
        "newness",
        Newness(0.07),
        prior={"nightly": 0.9, "fresh": 0.5},
        reason=None,
        personal=False,
        needs=has_times,
    )
]

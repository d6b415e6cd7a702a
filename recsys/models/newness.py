"""`newness`: how lately an item was first rated."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys.dataset.interactions import Interactions
from recsys.models.contract import Input, has_times
from recsys.models.popular import ItemScores


@dataclass(frozen=True)
class Newness:
    """1 for an item first rated just now, halved for every `half_life` of age."""

    half_life: float

    def fit(self, ratings: Interactions, start: Any = None) -> ItemScores:
        scores = 0.5 ** (ratings.clock.ages(ratings.log.debuts) / self.half_life)
        return ItemScores(scores.astype(np.float32))


INPUTS = [
    Input(
        "newness",
        Newness(0.07),
        prior={"nightly": 0.9, "fresh": 0.5},
        reason=None,
        personal=False,
        fashion=True,
        needs=has_times,
    )
]

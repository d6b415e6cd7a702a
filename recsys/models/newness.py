"""`newness` and `release`: how lately an item was first rated, and how lately it was made."""

from dataclasses import dataclass
from functools import partial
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


class Release:
    """1 for an item of the newest year, halved for every three years before it."""

    def fit(self, ratings: Interactions, start: Any = None) -> ItemScores:
        years = ratings.catalogue.years.to_numpy()
        newest = np.nanquantile(years[ratings.rating_counts > 0], 0.99)  # the last may be a slip
        return ItemScores(np.nan_to_num(0.5 ** ((newest - years).clip(0) / 3)).astype(np.float32))


def _has_years(ratings: Interactions) -> bool:
    return ratings.timed and bool(ratings.catalogue.years[ratings.rating_counts > 0].notna().any())


_fashion = partial(Input, reason=None, personal=False, fashion=True)
INPUTS = [
    _fashion("newness", Newness(0.07), {"nightly": 0.9, "fresh": 0.5}, needs=has_times),
    _fashion("release", Release(), {"nightly": 0.2, "fresh": 0.1}, needs=_has_years),
]

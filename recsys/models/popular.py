"""`popular`: an item's number of likes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from propcache import cached_property

from recsys.compute.arrays import Floats
from recsys.compute.validation import check_array
from recsys.dataset.interactions import Interactions
from recsys.models.contract import Indexed, Input
from recsys.search.shared import Shared


@dataclass(frozen=True)
class ItemScores(Indexed):
    """Scores that are the same for every user."""

    scores: Floats

    tag = "item-scores/1"

    def check(self, items: int) -> None:
        check_array(self.scores, items)

    @cached_property
    def index(self) -> Shared:
        return Shared(self.scores)

    def embed(self, history: Interactions) -> Floats:
        return np.empty((len(history.users), 0), np.float32)


class Popular:
    def fit(self, ratings: Interactions, start: Any = None) -> ItemScores:
        return ItemScores(ratings.like_counts.astype(np.float32))


INPUTS = [
    Input(
        "popular",
        Popular(),
        prior={"nightly": -0.55, "fresh": -0.45, "taste": -0.2, "random": -0.2, "again": 0.0},
        reason="popular",
        role="baseline",
        personal=False,
        stores=(ItemScores,),
    )
]

"""`like-share`: the share of an item's ratings that are likes, pulled toward that among all."""

from typing import Any

import numpy as np

from recsys.dataset.interactions import Interactions
from recsys.models.contract import Input
from recsys.models.popular import ItemScores

PULL = 10  # ratings


class LikeShare:
    def fit(self, ratings: Interactions, start: Any = None) -> ItemScores:
        likes, counts = ratings.like_counts, ratings.rating_counts
        shares = (likes + PULL * likes.sum() / len(ratings)) / (counts + PULL)
        return ItemScores(shares.astype(np.float32))


INPUTS = [
    Input(
        "like-share",
        LikeShare(),
        prior={"nightly": 0.3, "fresh": 0.6, "random": 0.3},
        reason=None,
        personal=False,
    )
]

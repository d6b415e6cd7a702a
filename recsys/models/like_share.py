"""`like-share` and `disliked`: what an item's raters thought of it."""

from typing import Any

import numpy as np

from recsys.compute.blocks import entry_blocks
from recsys.dataset.interactions import Interactions
from recsys.models.contract import MOMENTS, Input
from recsys.models.popular import ItemScores

PULL = 10  # ratings


class LikeShare:
    """The share of its ratings that are likes, pulled toward the share among all."""

    def fit(self, ratings: Interactions, start: Any = None) -> ItemScores:
        likes, counts = ratings.like_counts, ratings.rating_counts
        shares = (likes + PULL * likes.sum() / len(ratings)) / (counts + PULL)
        return ItemScores(shares.astype(np.float32))


class Disliked:
    """The mean warmth of its ratings, where that is below 0."""

    def fit(self, ratings: Interactions, start: Any = None) -> ItemScores:
        blocks = map(ratings.rows, entry_blocks(ratings.starts, 1 << 18))
        totals: Any = sum(block.per_item(block.warmth) for block in blocks)
        return ItemScores((totals.clip(max=0) / (ratings.rating_counts + 2)).astype(np.float32))


INPUTS = [
    Input(
        "like-share",
        LikeShare(),
        prior={"nightly": 0.3, "fresh": 0.5, "random": 0.3},
        reason=None,
        personal=False,
    ),
    Input(
        "disliked",
        Disliked(),
        prior=dict.fromkeys(MOMENTS, 3.0),
        reason=None,
        personal=False,
        repels=True,
        learned=False,
    ),
]

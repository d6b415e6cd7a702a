"""`baskets`: what shares orders and visits with a user's last items, guests' sessions included."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from recsys.dataset.interactions import Interactions
from recsys.dataset.sessions import gather
from recsys.models.contract import Input
from recsys.models.next_item import Chain
from recsys.search.sparse_products import scaled, strongest

LINKS = 50  # of each item
HALF_LIFE = 6  # of a user's item, in steps back from their last
PADDING = 5  # sessions, so that a rare item's few say little


class Baskets:
    def fit(self, ratings: Interactions, start: Any = None) -> Chain:
        """A link is the cosine of two items' sessions, in which a large session counts for less."""
        sessions, items = gather(ratings), len(ratings.items)
        if sessions is None:
            return Chain(sp.csr_array((items, items), dtype=np.float32), HALF_LIFE)
        weights = sessions.weights / sessions.sizes[sessions.rows] ** 0.25
        rarity = (sessions.per_item(weights**2) + PADDING) ** -0.5
        held = scaled(sessions.matrix(weights), columns=rarity)
        # The links of an item that only one person has met would tell what else they had.
        depths = np.where(sessions.reach > 1, LINKS, 0).astype(np.int32)
        return Chain(strongest(held.T, held, depths), HALF_LIFE)


def _has_sessions(ratings: Interactions) -> bool:
    sessions = ratings.log.sessions
    return sessions is not None and (ratings.guests is not None or bool(sessions.any()))


INPUTS = [
    Input(
        "baskets",
        Baskets(),
        prior={"nightly": 0.2, "fresh": 0.4, "taste": 0.2, "random": 0.3},
        reason="together",
        needs=_has_sessions,
    )
]

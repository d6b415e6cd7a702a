"""Small rating sets with a known structure."""

import numpy as np
import pandas as pd

from recsys import Settings
from recsys.pipelines.intake.given import as_interactions

START = 1_600_000_000


def frame(rows):
    """From (user, item), (user, item, rating) or (user, item, rating, time)."""
    return pd.DataFrame(rows, columns=["userId", "movieId", "rating", "timestamp"][: len(rows[0])])


def interactions(rows, **settings):
    table = rows if isinstance(rows, pd.DataFrame) else frame(rows)
    return as_interactions(table, Settings(**{"scale": 5} | settings))


def checkerboard(users=120, items=60, seed=0):
    """Even users like even items and dislike odd ones, and odd users the reverse. Each has rated
    about half of their own kind, and a few of the other."""
    random = np.random.default_rng(seed)
    rows = [
        (user, item, 5 if own else 1, START + int(random.integers(10**7)))
        for user in range(users)
        for item in range(items)
        for own in [user % 2 == item % 2]
        if random.random() < (0.5 if own else 0.3)
    ]
    return frame(rows)

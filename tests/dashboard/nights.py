"""A site's history, replayed: each night brings newer ratings, and a run."""

import numpy as np


def replay(site, ratings, items, nights, *flags, start=0.55):
    """Train on a growing prefix of the ratings, from the share `start` of them to all."""
    ordered, done = ratings.sort_values("timestamp", kind="stable"), 0
    for end in (np.linspace(start, 1, nights) * len(ordered)).astype(int):
        site.load(ordered[done:end], None if done else items)
        site.run("train", *flags)
        done = end

"""Which items are new, and whom they suit. docs/new-items.md has the rules."""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recsys.compute.arrays import Flags, Floats, Ints
from recsys.dataset.influence import DAY
from recsys.dataset.interactions import Interactions
from recsys.models.content import Content
from recsys.ranking.alike_titles import Keys
from recsys.ranking.blend import Blend

NEW_FOR = 14 * DAY
PROVEN = 3  # likes, with which an item is no longer new
MOST_NEW = 5000  # at a time: the latest
SOFTNESS = 0.15  # of the handicap's maximum over users
USERS_SAMPLED = 4096  # for the handicaps
DRAWS, DRAWN = 4, 64  # of the run's items, against which a fit is measured

Times = NDArray[np.int64]  # seconds since 1970; 0 if unknown


def new_since(added: Times, seen: Times, newest_event: int) -> Times:
    """When each item was added, or else first seen; 0 unless that is recent. It is by the clock,
    or by the data's own time, for a log that ends in the past."""
    times = np.where(added > 0, added, seen)
    near = [np.abs(times - int(now)) <= NEW_FOR for now in (time.time(), newest_event)]
    return np.asarray(times * np.logical_or(*near))


def latest(since: Times) -> Ints:
    """The places of the times above 0, oldest first."""
    order = np.argsort(since, kind="stable")
    return order[since[order] > 0][-MOST_NEW:].astype(np.int32)


def lately_active(ratings: Interactions, most: int) -> Ints:
    """The rows of the users who did something last."""
    rows = np.flatnonzero(ratings.sizes)
    order = np.argsort(ratings.times[ratings.starts[rows + 1] - 1], kind="stable")
    return np.sort(rows[order[-most:]]).astype(np.int32)


class Fit:
    """How well an item suits a user is the dot product of `of_users` and `of_items`: 0 as for an
    average item of the run, and 1 as for the user's best of 64 drawn at random."""

    def __init__(self, content: Content) -> None:
        drawn = np.random.default_rng(0).choice(content.vectors, 16 * DRAWS * DRAWN)
        drawn = np.resize(drawn[drawn.any(axis=1)], (DRAWS * DRAWN, drawn.shape[1]))
        self._average = drawn.mean(axis=0)
        self._drawn = drawn - self._average

    def of_users(self, embedded: Floats) -> Floats:
        scores = (self._drawn @ embedded.T).reshape(DRAWS, DRAWN, len(embedded))
        best = scores.max(axis=1).mean(axis=0)[:, None]
        return _as_stored(np.where(best > 1e-3, embedded / best.clip(1e-3), 0))

    def of_items(self, vectors: Floats) -> Floats:
        return np.asarray((_as_stored(vectors) - self._average) * vectors.any(1, keepdims=True))

    def handicaps(self, vectors: Floats, users: Floats) -> Floats:
        """A soft maximum of each item's fit over `users`. An item bids its fit less that, so each
        bids alike for the users whom it suits best, and none takes every list."""
        if not len(users):
            return np.zeros(len(vectors), np.float32)
        fits = users[:: -(-len(users) // USERS_SAMPLED)] @ self.of_items(vectors).T
        best = fits.max(axis=0)
        fits -= best
        fits /= SOFTNESS
        shares = np.exp(fits.clip(-50, out=fits), out=fits).mean(axis=0)
        return np.asarray(best + SOFTNESS * np.log(shares))


def _as_stored(vectors: Floats) -> Floats:
    """So that `train` and `refresh` reckon with the same numbers."""
    return vectors.astype(np.float16).astype(np.float32)


@dataclass(frozen=True)
class NewItems:
    ids: pd.Index
    since: Times
    vectors: Floats  # by content
    looks: Floats  # by which later ones find them as neighbours
    handicaps: Floats
    groups: Keys
    untouched: Flags  # by anyone, as far as the run knows

    @classmethod
    def of_run(cls, blend: Blend, ratings: Interactions, seen: Times) -> "NewItems | None":
        """Those among the run's items, if any. `seen` is when a job first saw each."""
        if blend.content is None:
            return None
        logs = ratings.and_guests
        newest = max(int(log.times.max(initial=0)) for log in logs)
        if not (since := new_since(ratings.catalogue.added, seen, newest)).any():
            return None
        touched, known = np.any([log.rating_counts for log in logs], axis=0), ratings.with_guests
        if 2 * np.count_nonzero(since[touched]) > np.count_nonzero(touched):
            since *= seen > 0  # it is the day of an import
        if not len(places := latest(since * (known.pairs.like_counts < PROVEN))):
            return None
        fit, vectors = Fit(blend.content), blend.content.vectors[places]
        users = blend.content.embed(known.rows(lately_active(known, USERS_SAMPLED)).pairs)
        return cls(
            ratings.items[places],
            since[places],
            vectors,
            blend.content.looks[places],
            fit.handicaps(vectors, fit.of_users(users)),
            blend.grouping.keys[places],
            ~touched[places],
        )

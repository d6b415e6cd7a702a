"""Models as a user would write them, by docs/python.md."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Together:
    counts: np.ndarray  # items × items
    shift: float = 0.0

    def embed(self, history):
        return history.likes

    def score(self, users, items):
        scores = users @ self.counts + self.shift
        return scores if items is None else np.take_along_axis(scores, items, axis=1)


class LikedTogether:
    def fit(self, ratings, start=None):
        return Together((ratings.likes.T @ ratings.likes).toarray())


class Gloomy:
    """The same order, with every score below zero."""

    def fit(self, ratings, start=None):
        return Together((ratings.likes.T @ ratings.likes).toarray(), -1e5)


class Broken:
    def fit(self, ratings, start=None):
        return Together(np.full((len(ratings.items),) * 2, np.nan))


class Unstorable:
    def fit(self, ratings, start=None):
        return self

    def embed(self, history):
        return history.shape

    def score(self, users, items):
        return np.ones(users)


class Borrowing:
    """Its scorer holds a class that no other job could find."""

    def fit(self, ratings, start=None):
        @dataclass(frozen=True)
        class Local(Together):
            pass

        return Local((ratings.likes.T @ ratings.likes).toarray())

"""One input's scores for a block of users, worked out once however often it is asked."""

from typing import Any

import numpy as np
from propcache import cached_property

from recsys.compute.arrays import Floats, Ints
from recsys.dataset.interactions import Interactions
from recsys.errors import BadModel
from recsys.models.contract import Explains, Indexed
from recsys.ranking.blend import Blend
from recsys.search.shortlist import NO_ITEM, Excluded, Shortlist, best_of


class Scoring:
    def __init__(
        self, name: str, blend: Blend, history: Interactions, excluded: Excluded, depth: int
    ) -> None:
        self.name, self.input, self.scorer = name, blend.inputs[name], blend.inputs[name].scorer
        self._blend = blend
        self.history, self.excluded, self.depth = history, excluded, depth
        self.users = self.scorer.embed(history)

    @cached_property
    def query(self) -> Any:
        assert isinstance(self.scorer, Indexed)
        query = self.scorer.query(self.users)
        self._demand(np.isfinite(query if isinstance(query, np.ndarray) else query.data).all())
        return query

    @cached_property
    def _all_scores(self) -> Floats:
        scores = np.asarray(self.scorer.score(self.users, None))
        if scores.shape != self.history.shape:
            raise BadModel(
                f'Model "{self.name}" gave scores of shape {scores.shape}. `score(users, None)`'
                f" must return a NumPy array of users × items, here {self.history.shape}."
            )
        scores = scores.astype(np.float32, order="C")
        self._demand((scores < np.inf).all())
        return scores

    @cached_property
    def best(self) -> Shortlist:
        """The `depth` best items that may be listed."""
        if isinstance(self.scorer, Indexed):
            return self.scorer.index.best(self.query, self.excluded, self.depth)
        scores = np.where(self.excluded.blocked, -np.inf, self._all_scores)
        rows = np.repeat(np.arange(len(scores)), np.diff(self.excluded.starts))
        scores[rows, self.excluded.columns] = -np.inf
        every_item = np.tile(np.arange(scores.shape[1], dtype=np.int32), (len(scores), 1))
        return best_of(scores, every_item, self.depth)

    def unit(self, par: int) -> Floats:
        """users × 1: the score of their `par`-th best item, or of the best if there are fewer."""
        enough = np.count_nonzero(self.best.items[:, :par] != NO_ITEM, axis=1) == par
        return np.take_along_axis(self.best.scores, np.where(enough, par - 1, 0)[:, None], 1)

    def strengths(self, items: Ints, par: int) -> Floats:
        """Scores of users × k items on a scale that all scorers share: 0 for no opinion, and 1
        for the user's `par`-th best. An input that repels and has no best is on it already."""
        best, unit = self.best, self.unit(par)
        if isinstance(self.scorer, Indexed):
            scores = self.scorer.index.at(self.query, items)
        else:  # its scores may have any origin, so a middling item is taken as 0
            finite = np.isfinite(self._all_scores)
            origin = np.where(finite, self._all_scores, 0).sum(axis=1, keepdims=True)
            origin /= np.maximum(finite.sum(axis=1, keepdims=True), 1)
            unit = np.where(unit > origin, unit, best.scores[:, :1])  # few are above middling
            scores, unit = np.take_along_axis(self._all_scores, items, 1) - origin, unit - origin
        if self.input.repels:
            unit = np.where(best.items[:, :1] != NO_ITEM, unit, np.float32(1))
        scores *= (unit > 1e-20) / np.maximum(unit, np.float32(1e-20))
        return np.clip(scores, -1000 * self.input.repels, 1000, out=scores)

    def because(self, items: Ints) -> Ints:
        if isinstance(self.scorer, Explains):
            likes = self.scorer.because(self.history, self.users, items)
            return np.where(likes == items, NO_ITEM, likes)
        if self.input.reason == "taste" and self._blend.closeness:
            return self._blend.closeness.closest(self.history.likes, items)
        return np.full_like(items, NO_ITEM)

    def _demand(self, finite: np.bool_ | bool) -> None:
        if not finite:
            raise BadModel(f'Model "{self.name}" gave a score that is NaN or +∞.')

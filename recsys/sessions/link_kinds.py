"""The kinds of link from one item to another. Each is items × items, and nowhere below 0."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from propcache import cached_property

from recsys.compute.arrays import Floats, Ints
from recsys.compute.blocks import map_blocks
from recsys.compute.regression import regress
from recsys.content.word_links import word_links
from recsys.dataset.sessions import Sessions
from recsys.search.sparse_products import largest, scaled, strongest

# Each kind's weight until held-out sessions say otherwise.
PRIORS = {
    "regression": 1.0,
    "cosine": 0.5,
    "common": 0.5,
    "likely": 0.3,
    "chosen": 0.3,
    "after": 0.4,
    "before": 0.2,
    "second-hand": 0.15,
    "people": 0.3,
    "words": 0.1,
    "words-in-sessions": 0.3,
    "category": 0.1,
}
REGRESSED_ITEMS = 2500
STEPS = 5  # between two items of a visit, at most


def _by_rarity(held: sp.csr_array) -> sp.csr_array:
    rarity = np.log((held.shape[0] + 1) / np.maximum(held.sum(axis=0), 1))
    weighted = scaled(held, columns=rarity)
    return scaled(weighted, 1 / np.sqrt(weighted.power(2).sum(axis=1) + 1e-9))


@dataclass(frozen=True)
class LinkKinds:
    sessions: Sessions
    words: sp.csr_array
    categories: sp.csr_array
    depths: Ints  # how many links each item gets from a kind

    def all(self) -> dict[str, sp.csr_array]:
        """In the order of `PRIORS`."""
        jobs: dict[str, Any] = {
            "regression": self._regression,
            "cosine": lambda: self._shared(self._weights(1), 0.5, 0.5),
            "common": lambda: self._shared(self.sessions.weights, 0.5, 0.2),
            "chosen": self._chosen,
            "after": lambda: self._in_order(self._steps),
            "before": lambda: self._in_order(self._steps.T),
            "people": self._people,
            "words": self._words,
            "category": self._category,
        }
        found = dict(zip(jobs, map_blocks(lambda job: job(), jobs.values()), strict=True))
        near = largest(found["cosine"], 10)
        reached = np.bincount(near.indices, minlength=len(self.depths)) > 0
        depths = np.where(reached & (self.sessions.reach > 1), self._known.clip(20), self._known)
        found["likely"] = self._shared(self._weights(0.5), 0.9, 0, depths)
        found["second-hand"] = strongest(near, largest(found["likely"], 20), self._known // 2)
        found["words-in-sessions"] = found["words"].multiply(found["common"].sqrt())
        return {name: sp.csr_array(found[name]) for name in PRIORS}

    @cached_property
    def _known(self) -> Ints:
        """`depths`, but 0 for an item of one person: its links would tell what else they had."""
        return np.where(self.sessions.reach > 1, self.depths, 0).astype(np.int32)

    def _weights(self, damping: float) -> Floats:
        """For each entry. A pair counts by its session's recency, over its size^damping."""
        sessions = self.sessions
        pairs = (0.3 + np.exp2(-3 * sessions.ages)) * sessions.sizes[sessions.rows] ** -float(
            damping
        )
        return np.asarray(sessions.weights * np.sqrt(pairs / pairs.mean()), np.float32)

    def _shared(
        self, weights: Floats, leaving: float, arriving: float, depths: Ints | None = None
    ) -> sp.csr_array:
        """count(a, b) / (total(a)^leaving × total(b)^arriving), with padded totals."""
        totals, held = self.sessions.per_item(weights**2) + 5, self.sessions.matrix(weights)
        left, right = scaled(held.T, totals**-leaving), scaled(held, columns=totals**-arriving)
        return strongest(left, right, self._known if depths is None else depths)

    def _chosen(self) -> sp.csr_array:
        """Without the views, on a site that has both those and carts or orders."""
        chosen = self.sessions.chosen
        return self._shared(
            self._weights(0.5) * chosen, 0.7, 0.3, self._known * (chosen.any() and not chosen.all())
        )

    def _regression(self) -> sp.csr_array:
        """Over the commonest items. The penalty grows with an item's count, as dropout's would."""
        weights, shape = self._weights(0.5), (self.sessions.width,) * 2
        totals = self.sessions.per_item(weights**2)
        items = np.argsort(-totals, kind="stable")[: min(REGRESSED_ITEMS, np.count_nonzero(totals))]
        held = self.sessions.matrix(weights)[:, items]
        links = regress((held.T @ held).toarray(), 20 + totals[items])
        rows = np.flatnonzero(self._known[items])
        depth = min(self.depths.max(), len(items))
        best = np.argpartition(links[rows], -depth, axis=1)[:, -depth:]
        values = links[rows[:, None], best].clip(0).ravel()
        return sp.csr_array((values, (np.repeat(items[rows], depth), items[best].ravel())), shape)

    @cached_property
    def _steps(self) -> sp.csr_array:
        """How often one item came soon after another. The lines of an order have no order."""
        sessions, weights, parts = self.sessions, self._weights(0), []
        rows, times, columns = sessions.rows, sessions.times, sessions.columns
        for step in range(1, STEPS + 1):
            at = np.flatnonzero((rows[step:] == rows[:-step]) & (times[step:] > times[:-step]))
            parts.append((weights[at] * weights[at + step] / step, columns[at], columns[at + step]))
        values, earlier, later = map(np.concatenate, zip(*parts, strict=True))
        return sp.csr_array((values, (earlier, later)), (sessions.width,) * 2)

    def _in_order(self, steps: sp.csr_array) -> sp.csr_array:
        leaving, arriving = (steps.sum(axis=1) + 3) ** -0.7, (steps.sum(axis=0) + 3) ** -0.2
        return strongest(sp.diags_array(leaving), scaled(steps, columns=arriving), self._known)

    def _people(self) -> sp.csr_array:
        """What the people who had an item have most, over all their sessions."""
        returning = np.bincount(self.sessions.people) > 1
        had = self.sessions.by_person(self._weights(0) ** 2)[returning]
        habits = largest(scaled(had, columns=(had.sum(axis=0) + 5) ** -0.3), 64)
        habits = scaled(habits, np.maximum(had.sum(axis=1), 1) ** -0.5)
        owners = had.sqrt().T
        return strongest(scaled(owners, 1 / (owners.sum(axis=1) + 1)), habits, self._known)

    def _words(self) -> sp.csr_array:
        return word_links(self.words, self.sessions.trend(0.1) + 1, np.minimum(self.depths, 30))

    def _category(self) -> sp.csr_array:
        """The popular items of an item's categories."""
        held, fame = _by_rarity(self.categories), (self.sessions.trend(0.1) + 1) ** 0.3
        favourites = largest(scaled(held.T, columns=fame), 20)
        return strongest(held, favourites, np.minimum(self.depths, 20))

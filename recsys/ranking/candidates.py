"""The items that any source put forward, and what every source thinks of them."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from recsys.compute.arrays import Floats, Ints
from recsys.compute.kernels import kernel
from recsys.models.reasons import REASONS
from recsys.ranking.lists import Lists
from recsys.ranking.opinion import Opinion
from recsys.search.shortlist import NO_ITEM, best_of

PAR = 20  # a source's score is measured against that of the user's 20th best item
SOFTNESS = 0.25


@dataclass(frozen=True)
class Candidates:
    opinions: list[Opinion]
    items: Ints  # users × k, padded with NO_ITEM
    features: Floats  # sources × users × k: log(1 + strength / SOFTNESS)

    @classmethod
    def of(cls, opinions: Collection[Opinion]) -> "Candidates":
        named = np.hstack([opinion.best.items for opinion in opinions if opinion.reason])
        items = _distinct(named, len(next(iter(opinions)).excluded.blocked))
        valid = np.maximum(items, 0)
        features = np.empty((len(opinions), *items.shape), np.float32)
        for feature, opinion in zip(features, opinions, strict=True):
            np.log(opinion.strengths(valid, PAR) / np.float32(SOFTNESS) + 1, out=feature)
        return cls(list(opinions), items, features)

    def ranked(self, weights: Floats, n: int) -> Lists:
        scores = np.tensordot(weights, self.features, 1)
        # Left out, for popular items to fill in: an item that no source with a reason speaks for,
        # and every item of a user about whom no source knows anything.
        explaining = (weights > 0) & [bool(opinion.reason) for opinion in self.opinions]
        unexplained = np.tensordot(explaining.astype(np.float32), self.features, 1) == 0
        known = [o.best.items[:, 0] != NO_ITEM for o in self.opinions if o.is_personal]
        scores[(self.items == NO_ITEM) | unexplained | ~np.any(known, axis=0)[:, None]] = -np.inf
        best = best_of(scores, self.items, n)
        lists = Lists.of(best, "popular")
        self._explain(lists, weights)
        return lists

    def _explain(self, lists: Lists, weights: Floats) -> None:
        """The reason is the one whose sources add most to the score; the source that adds most
        among those names the like."""
        reasons = np.array([REASONS.index(o.reason) if o.reason else -1 for o in self.opinions])
        sources = _main_sources(self.items, self.features, weights, reasons, lists.items)
        for source, opinion in enumerate(self.opinions):
            own = sources == source
            if own.any():
                because = opinion.because(np.where(own, lists.items, NO_ITEM))
                np.copyto(lists.because, because, where=own)
                np.copyto(lists.reasons, np.int16(reasons[source]), where=own)


@kernel
def _distinct(named: Ints, item_count: int) -> Ints:
    items, named_by = np.full(named.shape, NO_ITEM, np.int32), np.full(item_count, -1, np.int32)
    widest = 1
    for user in range(len(named)):
        count = 0
        for item in named[user]:
            if item != NO_ITEM and named_by[item] != user:
                named_by[item], items[user, count] = user, item
                count += 1
        widest = max(widest, count)
    return items[:, :widest].copy()


@kernel
def _main_sources(
    candidates: Ints, features: Floats, weights: Floats, reasons: Ints, listed: Ints
) -> Ints:
    """For each listed item, the source that explains it; −1 if none adds anything."""
    main, place = np.full(listed.shape, -1, np.int32), np.empty(candidates.max() + 2, np.int32)
    totals = np.empty(reasons.max() + 2, np.float32)  # the last is for sources without a reason
    for user in range(len(listed)):
        for k, item in enumerate(candidates[user]):
            place[item] = k
        for rank, item in enumerate(listed[user]):
            if item == NO_ITEM:
                break
            totals[:] = 0
            for source in range(len(weights)):
                totals[reasons[source]] += weights[source] * features[source, user, place[item]]
            best_total = best_part = np.float32(0)
            for source in range(len(weights)):
                total, part = (
                    totals[reasons[source]],
                    weights[source] * features[source, user, place[item]],
                )
                better = total > best_total or (total == best_total and part > best_part)
                if reasons[source] >= 0 and part > 0 and better:
                    main[user, rank], best_total, best_part = source, total, part
    return main

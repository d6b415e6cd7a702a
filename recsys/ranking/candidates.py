"""The items that any input put forward, and what every input thinks of them."""

from dataclasses import dataclass

import numpy as np

from recsys.compute.arrays import Floats, Ints
from recsys.compute.kernels import kernel
from recsys.models.reasons import REASONS
from recsys.ranking.lists import Lists
from recsys.ranking.scoring import Scoring
from recsys.search.shortlist import NO_ITEM, Shortlist

PAR = 20  # an input's score is measured against that of the user's 20th best item
SOFTNESS = 0.25


@dataclass(frozen=True)
class Candidates:
    scorings: list[Scoring]
    items: Ints  # users × k, padded with NO_ITEM
    features: Floats  # inputs × users × k: log(1 + |strength| / SOFTNESS), with the strength's sign

    @classmethod
    def of(cls, scorings: list[Scoring], items: Ints | None = None) -> "Candidates":
        """`items` stand in for those that the inputs would put forward."""
        if items is None:
            named = np.hstack([each.best.items for each in scorings if each.input.reason])
            items = _distinct(named, len(scorings[0].excluded.blocked))
        valid = np.maximum(items, 0)
        features = np.empty((len(scorings), *items.shape), np.float32)
        for feature, scoring in zip(features, scorings, strict=True):
            feature_of(scoring.strengths(valid, PAR), scoring.input.repels, feature)
        return cls(scorings, items, features)

    def scores(self, weights: Floats) -> Floats:
        """From users × inputs `weights`.

        −∞ leaves a place to popular items. It is for an item that no input with a reason speaks
        for, and for every item of a user about whom no input knows anything.
        """
        scores = weighed(weights, self.features)
        explaining = (weights > 0) & [bool(each.input.reason) for each in self.scorings]
        unexplained = weighed(explaining.astype(np.float32), self.features) <= 0
        known = [each.best.items[:, 0] != NO_ITEM for each in self.scorings if each.input.personal]
        strangers = ~np.any(known, axis=0)[:, None] if known else False
        scores[(self.items == NO_ITEM) | unexplained | strangers] = -np.inf
        return scores

    def explained(self, best: Shortlist, weights: Floats) -> Lists:
        """The reason is the one whose inputs add most to the score; the input that adds most
        among those names the like. Content speaks for nearly every candidate, so it counts only
        for what it adds beyond the usual."""
        lists, named = Lists.of(best, "popular"), [each.input.reason for each in self.scorings]
        reasons = np.array([REASONS.index(reason) if reason else -1 for reason in named])
        usual, real = np.zeros_like(weights), self.items != NO_ITEM
        for place in np.flatnonzero(reasons == REASONS.index("content")).tolist():
            usual[:, place] = np.vecdot(self.features[place], real) / real.sum(axis=1).clip(1)
        main = _main_inputs(self.items, self.features, usual, weights, reasons, lists.items)
        for place, scoring in enumerate(self.scorings):
            own = main == place
            if own.any():
                because = scoring.because(np.where(own, lists.items, NO_ITEM))
                np.copyto(lists.because, because, where=own)
                np.copyto(lists.reasons, np.int16(reasons[place]), where=own)
        return lists


def feature_of(strengths: Floats, repels: bool, out: Floats | None = None) -> Floats:
    softened = strengths / np.float32(SOFTNESS)
    if repels:
        return np.asarray(np.copysign(np.log(np.abs(softened) + 1), softened, out=out))
    return np.asarray(np.log(softened + 1, out=out))


def weighed(weights: Floats, features: Floats) -> Floats:
    """users × k scores, from users × inputs and inputs × users × k."""
    scores: Floats = (weights[:, None, :] @ features.transpose(1, 0, 2))[:, 0]
    return scores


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
def _main_inputs(
    candidates: Ints, features: Floats, usual: Floats, weights: Floats, reasons: Ints, listed: Ints
) -> Ints:
    """For each listed item, the input that explains it; −1 if none adds anything."""
    main, place = np.full(listed.shape, -1, np.int32), np.empty(candidates.max() + 2, np.int32)
    totals = np.empty(reasons.max() + 2, np.float32)  # the last is for inputs without a reason
    parts = np.empty(len(features), np.float32)
    for user in range(len(listed)):
        for k, item in enumerate(candidates[user]):
            place[item] = k
        for rank, item in enumerate(listed[user]):
            if item == NO_ITEM:
                break
            totals[:] = 0
            for each in range(len(features)):
                feature = features[each, user, place[item]]
                parts[each] = weights[user, each] * (
                    max(feature - usual[user, each], feature / 100) if feature > 0 else feature
                )
                totals[reasons[each]] += parts[each]
            best_total = best_part = np.float32(0)
            for each in range(len(features)):
                total, part = totals[reasons[each]], parts[each]
                better = total > best_total or (total == best_total and part > best_part)
                if reasons[each] >= 0 and part > 0 and better:
                    main[user, rank], best_total, best_part = each, total, part
    return main

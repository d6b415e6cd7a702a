"""Learns the blend's weights: a linear ranker with a softmax loss, pulled toward a prior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from recsys.compute.arrays import Doubles, Flags, Floats
from recsys.ranking.candidates import Candidates
from recsys.search.shortlist import NO_ITEM

PULL = 10.0  # the prior counts as much as a few dozen users, so it carries small data


@dataclass(frozen=True)
class Examples:
    """Users who went on to like at least one of their candidates."""

    features: Floats  # inputs × users × k
    valid: Flags  # users × k
    targets: Floats  # users × k; a row sums to how much the user counts

    @classmethod
    def of(cls, candidates: Candidates, hits: Flags, importance: Doubles) -> "Examples":
        found = hits.sum(axis=1)
        rows = found > 0
        targets = hits[rows] * (importance[rows] / found[rows])[:, None].astype(np.float32)
        return cls(candidates.features[:, rows], candidates.items[rows] != NO_ITEM, targets)


def learn(examples: Sequence[Examples], start: Mapping[str, float]) -> dict[str, float]:
    """Minimise the cross-entropy plus PULL/2 × ‖w − start‖², by Newton's method."""
    centre = np.array(list(start.values()))
    weights = centre.copy()
    for _ in range(12):
        gradient, curvature = PULL * (weights - centre), PULL * np.eye(len(weights))
        for part in examples:
            slope, bend = _derivatives(part, weights.astype(np.float32))
            gradient, curvature = gradient + slope, curvature + bend
        step = np.linalg.solve(curvature, gradient)
        weights -= step / max(1, np.abs(step).max() / 0.7)  # a long Newton step can overshoot
        if np.abs(step).max() < 0.01:
            break
    return dict(zip(start, weights.round(4).tolist(), strict=True))


def _derivatives(examples: Examples, weights: Floats) -> tuple[Floats, Floats]:
    scores = np.where(examples.valid, np.tensordot(weights, examples.features, 1), -np.inf)
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    mass = examples.targets.sum(axis=1)
    flat, expected = examples.features.reshape(len(weights), -1), chances * mass[:, None]
    means = np.einsum("suk,uk->su", examples.features, chances)
    slope = flat @ (expected - examples.targets).ravel()
    return slope, (flat * expected.ravel()) @ flat.T - (means * mass) @ means.T

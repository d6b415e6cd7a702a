"""Learns the blend's weights: a linear ranker with a softmax loss, pulled toward a prior.

The weights are terms × inputs. A user's are the first row, plus each other row times their trait.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recsys.compute.arrays import Doubles, Flags, Floats
from recsys.compute.blocks import map_blocks
from recsys.ranking.candidates import Candidates
from recsys.search.shortlist import NO_ITEM


@dataclass(frozen=True)
class Examples:
    """Users who went on to like at least one of their candidates."""

    features: Floats  # users × inputs × k
    valid: Flags  # users × k
    targets: Floats  # users × k; a row sums to how much the user counts
    terms: Floats  # users × terms: 1, and then their traits

    @classmethod
    def of(cls, found: Candidates, traits: Floats, hits: Flags, importance: Doubles) -> "Examples":
        counts = hits.sum(axis=1)
        rows = counts > 0
        targets = hits[rows] * (importance[rows] / counts[rows])[:, None].astype(np.float32)
        features = np.ascontiguousarray(found.features.transpose(1, 0, 2)[rows])
        terms = np.pad(traits[rows], ((0, 0), (1, 0)), constant_values=1)
        return cls(features, found.items[rows] != NO_ITEM, targets, terms)


def learn(examples: Sequence[Examples], prior: Doubles, pulls: Doubles) -> tuple[Doubles, Doubles]:
    """Minimise the cross-entropy plus ½ dᵀ pulls d, by Newton's method, where d is the flattened
    weights less the prior. Returns the weights, and the curvature there."""
    weights = prior.copy()
    for _ in range(12):
        gradient, curvature = pulls @ (weights - prior).ravel(), pulls
        for slope, bend in map_blocks(lambda part: _derivatives(part, weights), examples):
            gradient, curvature = gradient + slope, curvature + bend
        step = np.linalg.solve(curvature, gradient).reshape(prior.shape)
        weights[:] -= step / max(1, np.abs(step).max() / 0.7)  # a long Newton step can overshoot
        if np.abs(step).max() < 0.03:
            break
    return weights, curvature


def pruned(weights: Doubles, curvature: Doubles, optional: Flags, most_lost: float) -> Doubles:
    """Sets optional inputs' weights to 0 one by one, while that adds less than `most_lost` to the
    loss. The others move to make up for it, as in Hassibi and Stork's optimal brain surgeon."""
    flat, spread, left = weights.ravel(), np.linalg.inv(curvature), set(np.flatnonzero(optional))
    places = np.arange(weights.size).reshape(weights.shape).T
    while left:
        pushes = {
            k: np.linalg.solve(spread[np.ix_(places[k], places[k])], flat[places[k]]) for k in left
        }
        lost, cheapest = min((flat[places[k]] @ pushes[k] / 2, k) for k in left)
        if lost > most_lost:
            break
        own, beside = places[cheapest], spread[:, places[cheapest]]
        flat = flat - beside @ pushes[cheapest]
        spread = spread - beside @ np.linalg.solve(beside[own], beside.T)
        left.remove(cheapest)
    return flat.reshape(weights.shape)


def _derivatives(examples: Examples, weights: Doubles) -> tuple[Floats, Floats]:
    features, terms, mass = examples.features, examples.terms, examples.targets.sum(axis=1)
    own = terms @ weights.astype(np.float32)
    scores = np.where(examples.valid, (own[:, None, :] @ features)[:, 0], -np.inf)
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    means, wanted = ((features @ p[:, :, None])[:, :, 0] for p in (chances, examples.targets))
    slope = terms.T @ (means * mass[:, None] - wanted)
    spread = (features * chances[:, None, :]) @ features.transpose(0, 2, 1)
    spread -= means[:, :, None] * means[:, None, :]
    pairs = terms[:, :, None] * terms[:, None, :] * mass[:, None, None]
    bend = np.tensordot(pairs, spread, (0, 0)).transpose(0, 2, 1, 3)
    return slope.ravel(), bend.reshape(weights.size, weights.size)

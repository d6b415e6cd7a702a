"""The served list's weights: their prior, what the held-out cases teach, and the owner's dial."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from recsys.compute.arrays import Doubles
from recsys.models.contract import Reranker
from recsys.ranking import ranker
from recsys.ranking.blend import Blend, ListSpec
from recsys.ranking.traits import TRAITS
from recsys.training.choosing import Chosen

PULL = 10.0  # the prior counts as much as a few dozen users, so it carries small data
FIXED = 1e9
# Of fashion's prior weight: the part that any active user gets, and the part for a full follower.
ACTIVE_FASHION, FOLLOWER_FASHION = 0.8, 0.5
TASTE_SHARE = 0.5  # what all cases of taste count, against those of users who came back later
OF_THE_TIMES = np.isin(TRAITS, ["active", "follower", "fresh", "fresh-depth"])


def learn_weights(
    blend: Blend, inputs: Chosen, examples: Mapping[str, Sequence[ranker.Examples]]
) -> ListSpec:
    """From examples by moment. With none, the prior."""
    prior, pulls = _prior(blend, inputs)
    mass = {m: sum(float(part.targets.sum()) for part in parts) for m, parts in examples.items()}
    # Any number of cases of taste can be made, so their number must not set their say.
    say = min(1, TASTE_SHARE * (mass.get("nightly", 0) + PULL) / (mass.get("taste") or 1))
    weighed = [
        replace(part, targets=part.targets * np.float32(say)) if moment == "taste" else part
        for moment, parts in examples.items()
        for part in parts
    ]
    return _list(blend, ranker.learn(weighed, prior, pulls))


def served_list(
    blend: Blend, inputs: Chosen, learned: ListSpec | None, trending: float
) -> ListSpec:
    """`learned` may be for other inputs than the blend's, if only its ratings had enough times.

    `trending` scales fashion. Below 1, the other inputs move back to their weights for taste.
    """
    if (
        learned is not None
        and len(learned.weights) == 1
        and learned.weights.keys() <= blend.inputs.keys()
    ):
        return learned
    weights = _prior(blend, inputs)[0]
    if learned is not None and learned.weights.keys() == blend.inputs.keys():
        weights = np.array([[*row.values()] for row in (learned.weights, *learned.shifts.values())])
    fashion = np.array([inputs[name].fashion for name in blend.inputs])
    weights[:, fashion] *= trending
    if blend.traits:
        weights[np.ix_(1 + np.flatnonzero(OF_THE_TIMES), ~fashion)] *= min(trending, 1)
    return _list(blend, weights)


def _prior(blend: Blend, inputs: Chosen) -> tuple[Doubles, Doubles]:
    """terms × inputs: the weights, and how hard each is pulled toward them."""
    declared = [inputs[name] for name in blend.inputs]
    taste, nightly, fresh, untimed = (
        np.array([each.prior.get(moment, 0.0) for each in declared])
        for moment in ("taste", "nightly", "fresh", "random")
    )
    pull = np.array([PULL if each.learned else FIXED for each in declared])
    if blend.traits is None:
        return untimed[None], pull[None]
    fashion = np.array([each.fashion for each in declared])
    active = nightly * np.where(fashion, ACTIVE_FASHION, 1)
    shifts = {
        "active": active - taste,
        "follower": nightly * fashion * FOLLOWER_FASHION,
        "fresh": fresh - active,
    }
    weights = np.array([taste, *(shifts.get(trait, 0 * taste) for trait in TRAITS)])
    pulls = np.tile(pull, (len(weights), 1))
    pulls[0, fashion] *= 10  # fashion for everybody needs strong evidence
    pulls[1 + TRAITS.index("follower"), ~fashion] = FIXED
    return weights, pulls


def _list(blend: Blend, weights: Doubles) -> ListSpec:
    own, *shifts = (dict(zip(blend.inputs, row, strict=True)) for row in weights.round(4).tolist())
    scorers = [each.scorer for each in blend.inputs.values()]
    rerankers = tuple(scorer for scorer in scorers if isinstance(scorer, Reranker))
    return ListSpec(own, rerankers, dict(zip(TRAITS, shifts, strict=False)))

"""The served list's weights: their prior, what the held-out cases teach, and the owner's dial."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from recsys.compute.arrays import Doubles
from recsys.models.contract import Input, Reranker
from recsys.ranking import ranker
from recsys.ranking.blend import BLEND, Blend, ListSpec
from recsys.ranking.traits import TRAITS
from recsys.training.choosing import Chosen

PULL = 10.0  # the prior counts as much as a few dozen users, so it carries small data
FIXED = 1e9
# Of fashion's prior weight: the part that any active user gets, and the part for a full follower.
ACTIVE_FASHION, FOLLOWER_FASHION = 0.8, 0.5
TASTE_SHARE = 0.5  # what all cases of taste count, against those of users who came back later
OF_THE_TIMES = np.isin(TRAITS, ["active", "follower", "fresh", "fresh-depth"])


def prior_list(blend: Blend, inputs: Chosen, repeats: bool) -> ListSpec:
    """The served list before anything is learned."""
    if blend.name != BLEND:
        return ListSpec({blend.name: 1.0})
    names = [name for name in blend.inputs if repeats or not inputs[name].repeats]
    scorers = [blend.inputs[name].scorer for name in names]
    rerankers = tuple(scorer for scorer in scorers if isinstance(scorer, Reranker))
    weights = _prior([inputs[name] for name in names], blend.traits is not None)
    return _with_weights(ListSpec(dict.fromkeys(names, 0.0), rerankers), weights)


def prior_again(blend: Blend, inputs: Chosen) -> ListSpec | None:
    """`buy_again` before anything is learned; None where nothing was bought."""
    weights = {
        name: inputs[name].prior["again"] for name in blend.inputs if "again" in inputs[name].prior
    }
    among = next((name for name in weights if inputs[name].repeats), None)
    return ListSpec(weights, among=among) if among else None


def learn_weights(
    prior: ListSpec, inputs: Chosen, examples: Mapping[str, Sequence[ranker.Examples]]
) -> ListSpec:
    """From examples by moment."""
    declared = [inputs[name] for name in prior.weights]
    pulls = np.tile(
        [PULL if each.learned else FIXED for each in declared], (1 + len(prior.shifts), 1)
    )
    if prior.shifts:
        fashion = np.array([each.fashion for each in declared])
        pulls[0, fashion] *= 10  # fashion for everybody needs strong evidence
        pulls[1 + TRAITS.index("follower"), ~fashion] = FIXED
    mass = {m: sum(float(part.targets.sum()) for part in parts) for m, parts in examples.items()}
    # Any number of cases of taste can be made, so their number must not set their say.
    say = min(1, TASTE_SHARE * (mass.get("nightly", 0) + PULL) / (mass.get("taste") or 1))
    weighed = [
        replace(part, targets=part.targets * np.float32(say)) if moment == "taste" else part
        for moment, parts in examples.items()
        for part in parts
    ]
    return _with_weights(prior, ranker.learn(weighed, _weights(prior), pulls))


def dialled(spec: ListSpec, inputs: Chosen, trending: float) -> ListSpec:
    """`trending` scales fashion. Below 1, the other inputs move back to their weights for taste."""
    if not spec.shifts:
        return spec
    weights, fashion = _weights(spec), np.array([inputs[name].fashion for name in spec.weights])
    weights[:, fashion] *= trending
    weights[np.ix_(1 + np.flatnonzero(OF_THE_TIMES), ~fashion)] *= min(trending, 1)
    return _with_weights(spec, weights)


def carried_over(learned: ListSpec | None, prior: ListSpec) -> ListSpec:
    """What was learned without the held-out ratings, on the inputs that all ratings allow."""
    if (
        learned is not None
        and len(learned.weights) == 1
        and learned.weights.keys() <= prior.weights.keys()
    ):
        return learned
    if learned is None or learned.shifts.keys() != prior.shifts.keys():
        return prior
    weights, known = _weights(prior), dict(zip(learned.weights, _weights(learned).T, strict=True))
    for place, name in enumerate(prior.weights):
        weights[:, place] = known.get(name, weights[:, place])
    return _with_weights(prior, weights)


def _prior(declared: Sequence[Input], timed: bool) -> Doubles:
    taste, nightly, fresh, untimed = (
        np.array([each.prior.get(moment, 0.0) for each in declared])
        for moment in ("taste", "nightly", "fresh", "random")
    )
    if not timed:
        return untimed[None]
    fashion = np.array([each.fashion for each in declared])
    active = nightly * np.where(fashion, ACTIVE_FASHION, 1)
    shifts = {
        "active": active - taste,
        "follower": nightly * fashion * FOLLOWER_FASHION,
        "fresh": fresh - active,
    }
    return np.array([taste, *(shifts.get(trait, 0 * taste) for trait in TRAITS)])


def _weights(spec: ListSpec) -> Doubles:
    """terms × inputs."""
    return np.array([[*row.values()] for row in (spec.weights, *spec.shifts.values())])


def _with_weights(spec: ListSpec, weights: Doubles) -> ListSpec:
    own, *shifts = (dict(zip(spec.weights, row, strict=True)) for row in weights.round(4).tolist())
    return replace(spec, weights=own, shifts=dict(zip(TRAITS, shifts, strict=False)))

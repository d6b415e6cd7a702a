"""The served list's weights: their prior, what the held-out cases teach, and the owner's dial."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from recsys.compute.arrays import Doubles, Floats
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
NEEDLESS = 0.002  # of the loss for a case: a signal that saves less is not worth its time
ENOUGH = 500  # cases, to tell that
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
    """From examples by moment. A personal signal that adds next to nothing gets no weight."""
    declared = [inputs[name] for name in prior.weights]
    mass = {m: sum(float(part.targets.sum()) for part in parts) for m, parts in examples.items()}
    # Any number of cases of taste can be made, so their number must not set their say.
    say = min(1, TASTE_SHARE * (mass.get("nightly", 0) + PULL) / (mass.get("taste") or 1))
    weighed = [
        _with_last_term(part, say, part.terms[:, 1:2])
        if moment == "taste"
        else _with_last_term(part, 1, 0 * part.terms[:, :1])
        for moment, parts in examples.items()
        for part in parts
    ]
    start = np.pad(_weights(prior), ((0, 1), (0, 0)))
    weights, curvature = ranker.learn(weighed, start, _pulls(declared, len(start)))
    if (total := sum(float(part.targets.sum()) for part in weighed)) >= ENOUGH:
        optional = [e.role == "signal" and e.personal and not e.repeats for e in declared]
        weights = ranker.pruned(weights, curvature, np.array(optional), NEEDLESS * total)
    return _with_weights(prior, weights[:-1])


def _with_last_term(part: ranker.Examples, say: float, term: Floats) -> ranker.Examples:
    """A case of taste hides likes from anywhere in a history, so it would teach that an active
    user's last items say no more than their first. That lesson goes into a term of its own, which
    is thrown away."""
    terms = np.hstack([part.terms, term])
    return replace(part, targets=part.targets * np.float32(say), terms=terms)


def _pulls(declared: Sequence[Input], terms: int) -> Doubles:
    """How hard each weight is held to its prior, as a matrix over the flattened weights."""
    fashion = np.array([each.fashion for each in declared])
    personal = np.array([each.personal and each.learned for each in declared])
    pulls = np.tile([PULL if each.learned else FIXED for each in declared], (terms, 1))
    if terms > 2:
        pulls[0, fashion] *= 10  # fashion for everybody needs strong evidence
        pulls[1 + TRAITS.index("follower"), ~fashion] = FIXED
    # The last term only trades one personal input for another, so that the cases of taste still
    # hold the balance between those and fashion.
    pulls[-1, ~personal] = FIXED
    matrix = np.diag(pulls.ravel())
    matrix[-len(declared) :, -len(declared) :] += 1000 * PULL * np.outer(personal, personal)
    return matrix


def dialled(spec: ListSpec, inputs: Chosen, trending: float) -> ListSpec:
    """`trending` scales fashion. Below 1, the other inputs move back to their weights for taste."""
    if not spec.shifts:
        return spec
    weights, fashion = _weights(spec), np.array([inputs[name].fashion for name in spec.weights])
    weights[:, fashion] *= trending
    weights[np.ix_(1 + np.flatnonzero(OF_THE_TIMES), ~fashion)] *= min(trending, 1)
    return _with_weights(spec, weights)


def carried_over(learned: ListSpec | None, prior: ListSpec) -> ListSpec:
    """What was learned without the held-out ratings, on the inputs that all ratings allow.

    An input without any weight leaves the list, and costs it no time.
    """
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
    used = np.asarray(weights.any(axis=0))
    names = dict.fromkeys(compress(prior.weights, used), 0.0)
    return _with_weights(replace(prior, weights=names), weights[:, used])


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

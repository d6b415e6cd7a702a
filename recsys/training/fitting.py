"""From ratings to a blend that can be served: hold out, tune, fit, rank, check, fit the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from recsys.compute.arrays import Ints
from recsys.compute.workers import THREADS, using
from recsys.dataset.interactions import Interactions
from recsys.errors import BadData, BadModel
from recsys.evaluation.holdout import HoldOut, hold_out
from recsys.evaluation.judging import examples_for, lists_for, scores_of
from recsys.evaluation.metrics import Metric, clearly_better, measure
from recsys.evaluation.tuning import tune
from recsys.models.contract import Input, Scorer, Tunable, Values
from recsys.models.popular import ItemScores
from recsys.models.reasons import REASONS
from recsys.progress import stage
from recsys.ranking import ranker
from recsys.ranking.blend import BLEND, Blend, FittedInput, ListSpec
from recsys.training.choosing import Chosen

K = 10
MOST_CASES = 2000  # for each of tuning, the ranker and the check, at each moment
Choices = Mapping[str, Values]  # the tuned values, by the model's name
Starts = Mapping[str, Scorer | None]


@dataclass(frozen=True)
class Fitted:
    blend: Blend  # "nightly" is for someone who comes back later; "fresh" for one who just rated
    choices: Choices
    metrics: list[Metric]


@dataclass(frozen=True)
class Verdict:
    """What the held-out ratings say about one moment."""

    weights: Mapping[str, float]
    instead: str | None = None
    popular: str = "popular"  # the baseline that predicts best


@dataclass(frozen=True)
class Rehearsal:
    """What is kept from training without the held-out ratings."""

    inputs: Chosen  # tuned
    starts: Starts
    moments: tuple[str, ...]
    verdicts: Mapping[str, Verdict]
    metrics: list[Metric]


def fit_blend(ratings: Interactions, inputs: Chosen, last_choices: Choices | None = None) -> Fitted:
    check_trainable(ratings)
    rehearsal = _rehearse(hold_out(ratings), inputs, last_choices or {})
    final, verdicts = _fit(rehearsal.inputs, ratings, rehearsal.starts), rehearsal.verdicts
    first, last = rehearsal.moments[0], rehearsal.moments[-1]
    if verdicts:
        final = replace(final, popular=_fallback(final, verdicts[first].popular))

    def at(moment: str) -> ListSpec:
        verdict = verdicts.get(moment, Verdict({}))
        if verdict.instead and verdict.instead in final.inputs:
            return ListSpec({verdict.instead: 1.0})
        prior = _prior(final, inputs, moment)
        return ListSpec({name: verdict.weights.get(name, w) for name, w in prior.items()})

    models = {name: each.model for name, each in rehearsal.inputs.items()}
    choices = {name: m.guess(ratings) for name, m in models.items() if isinstance(m, Tunable)}
    lists = {"nightly": at(first), "fresh": at(last)}
    return Fitted(replace(final, lists=lists), choices, rehearsal.metrics)


def check_trainable(ratings: Interactions) -> None:
    if not ratings.liked.any():
        raise BadData(
            f"Nobody likes anything: no rating reaches {ratings.scale.like_threshold:g}."
            " Lower the setting like_threshold, or set scale to the top rating."
        )


def _rehearse(held: HoldOut, inputs: Chosen, last_choices: Choices) -> Rehearsal:
    # With a handful of ratings, too little is left to fit on, and the priors must do.
    if len(held.past) < 200 or held.past.likes.nnz < 50 or not held.held.any():
        return Rehearsal(inputs, {}, held.moments, {}, [])
    users = held.users()
    for_tuning, for_ranker, for_check = (users[k::3] for k in range(3))
    inputs, starts = _tuned(inputs, held, for_tuning, last_choices)
    trial, metrics = _fit(inputs, held.past, starts), list[Metric]()
    with stage("Checking on held-out ratings"), using(THREADS):
        verdicts = {
            moment: _judge(trial, inputs, held, moment, for_ranker, for_check, metrics)
            for moment in held.moments
        }
    starts = {name: trial.inputs[name].scorer for name in trial.models}
    return Rehearsal(inputs, starts, held.moments, verdicts, metrics)


def _tuned(inputs: Chosen, held: HoldOut, users: Ints, last: Choices) -> tuple[Chosen, Starts]:
    tuned, starts = dict(inputs), dict[str, Scorer | None]()
    for name, each in inputs.items():
        if isinstance(each.model, Tunable) and any(each.model.moves()):
            most = MOST_CASES // len(held.moments)
            cases = [held.cases(moment, users, most) for moment in held.moments]
            with stage(f"Tuning {name}"), using(THREADS):  # a sample needs no cluster
                model, starts[name] = tune(each.model, held.past, cases, last.get(name))
            tuned[name] = replace(each, model=model)
    return tuned, starts


def _fit(inputs: Chosen, ratings: Interactions, starts: Starts) -> Blend:
    """A chosen model is always fitted. Any other input stands aside without what it needs."""
    models, scorers = [n for n, each in inputs.items() if each.role == "model"], {}
    for name in models:
        with stage(f"Fitting {name}"):
            scorers[name] = inputs[name].model.fit(ratings, starts.get(name))
    with stage("Fitting the small models"):
        for name, each in inputs.items():
            base = next((s for n, s in scorers.items() if inputs[n].name == each.builds_on), None)
            if name not in models and each.needs(ratings) and (base or not each.builds_on):
                scorers[name] = each.model.fit(ratings, base)
    fitted = {name: _fitted(name, inputs[name], scorer) for name, scorer in scorers.items()}
    return Blend(fitted, tuple(models), cast(ItemScores, scorers["popular"]), {})


def _fitted(name: str, declared: Input, scorer: Scorer) -> FittedInput:
    fitted = FittedInput(
        scorer, declared.reason, declared.personal, declared.repels, declared.own_list
    )
    if fitted.reason not in (None, *REASONS):
        raise BadModel(
            f'Model "{name}" has the reason {fitted.reason!r}. Use one of {", ".join(REASONS)}.'
        )
    return fitted


def _prior(blend: Blend, inputs: Chosen, moment: str) -> dict[str, float]:
    if blend.name != BLEND:
        return {blend.name: 1.0}
    return {name: inputs[name].prior.get(moment, 0.0) for name in blend.inputs}


def _judge(
    trial: Blend, inputs: Chosen, held: HoldOut, moment: str, learners: Ints, checkers: Ints,
    metrics: list[Metric],
) -> Verdict:  # fmt: skip
    """Learn the ranker on some users, and check it against its inputs on others."""
    names = [name for name, each in trial.inputs.items() if each.reason]
    weights: Mapping[str, float] = {}
    if trial.name == BLEND:
        prior = _prior(trial, inputs, moment)
        examples = examples_for(trial, held.cases(moment, learners, MOST_CASES, draws=10))
        trial = trial.with_list(BLEND, ListSpec(ranker.learn(examples, prior)))
        # The check is over these weights. Those published learn from the other users too.
        others = np.setdiff1d(held.users(), learners, assume_unique=True)
        examples += examples_for(trial, held.cases(moment, others, MOST_CASES, draws=10))
        weights = ranker.learn(examples, prior)
        names.append(BLEND)
    cases = held.cases(moment, checkers, MOST_CASES)
    if not len(cases):
        return Verdict(weights)

    lists = lists_for(trial, cases, names, K)
    scores = {name: scores_of(items, cases) for name, items in lists.items()}
    ranking = sorted(scores, key=lambda name: -scores[name].mean())
    instead = None
    if BLEND in scores and clearly_better(scores[ranking[0]], scores[BLEND], errors=2.5):
        instead = ranking[0]
        lists[BLEND] = lists[instead]
    for name, items in lists.items():
        main = name == BLEND or inputs[name].role != "signal"
        figures = measure(name, moment, items, cases, held.past)
        metrics += [figure for figure in figures if main or figure.metric == "ndcg"]
    baselines = [name for name in ranking if name != BLEND and inputs[name].role == "baseline"]
    return Verdict(weights, instead, baselines[0])


def _fallback(blend: Blend, baseline: str) -> ItemScores:
    """The popular list. All-time likes order the items that nobody has liked lately."""
    if baseline == "popular" or baseline not in blend.inputs:
        return blend.popular
    chosen, all_time = cast(ItemScores, blend.inputs[baseline].scorer), blend.popular.scores
    return ItemScores(chosen.scores + np.float32(1e-3) * all_time / all_time.max())

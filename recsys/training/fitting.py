"""From ratings to blends that can be served: hold out, tune, fit, rank, check, fit the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from recsys.compute.arrays import Ints
from recsys.compute.workers import THREADS, using
from recsys.dataset.interactions import Interactions
from recsys.errors import BadData, BadSettings
from recsys.evaluation.holdout import HoldOut, hold_out
from recsys.evaluation.judging import examples_for, lists_for, scores_of
from recsys.evaluation.metrics import Metric, clearly_better, measure
from recsys.evaluation.tuning import tune
from recsys.models.contract import Model, Scorer
from recsys.models.lfm import Lfm
from recsys.models.popularity import ItemScores
from recsys.models.sources import BASELINES, RESERVED, fit_baselines, fit_signals
from recsys.progress import stage
from recsys.ranking import ranker
from recsys.ranking.blend import BLEND, Blend

K = 10
MOST_CASES = 2000  # for each of tuning, the ranker and the check, at each moment
Choices = Mapping[str, tuple[float, float]]  # an lfm's weight and penalty, by its name


@dataclass(frozen=True)
class Fitted:
    nightly: Blend  # for someone who comes back later
    fresh: Blend  # for someone who has just rated something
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

    models: Mapping[str, Model]  # tuned
    starts: Mapping[str, Scorer | None]
    moments: tuple[str, ...]
    verdicts: Mapping[str, Verdict]
    metrics: list[Metric]


def fit_blends(
    ratings: Interactions, models: Mapping[str, Model], last_choices: Choices | None = None
) -> Fitted:
    check_trainable(ratings, models)
    rehearsal = _rehearse(hold_out(ratings), models, last_choices or {})
    final, verdicts = _fit(rehearsal.models, ratings, rehearsal.starts), rehearsal.verdicts
    first, last = rehearsal.moments[0], rehearsal.moments[-1]
    if verdicts:
        final = replace(final, popular=_fallback(final, verdicts[first].popular))

    def at(moment: str) -> Blend:
        weights = ranker.prior(moment, final.scorers, final.models)
        verdict = verdicts.get(moment, Verdict({}))
        instead = verdict.instead if verdict.instead in final.scorers else None
        return replace(final, weights={**weights, **verdict.weights}, instead=instead)

    choices = {n: m.guess(ratings) for n, m in rehearsal.models.items() if isinstance(m, Lfm)}
    return Fitted(at(first), at(last), choices, rehearsal.metrics)


def _rehearse(held: HoldOut, models: Mapping[str, Model], last_choices: Choices) -> Rehearsal:
    users = held.users()
    for_tuning, for_ranker, for_check = (users[k::3] for k in range(3))
    models, starts = _tuned(models, held, for_tuning, last_choices)
    if not _teaches(held):
        return Rehearsal(models, starts, held.moments, {}, [])
    trial, metrics = _fit(models, held.past, starts), list[Metric]()
    with stage("Checking on held-out ratings"), using(THREADS):
        verdicts = {m: _judge(trial, held, m, for_ranker, for_check, metrics) for m in held.moments}
    return Rehearsal(models, trial.scorers, held.moments, verdicts, metrics)


def check_trainable(ratings: Interactions, models: Mapping[str, Model]) -> None:
    if not models:
        raise BadSettings("No model is named. Name at least one, such as lfm.")
    if not isinstance(models, Mapping) or any(
        isinstance(model, type) or not hasattr(model, "fit") for model in models.values()
    ):
        raise BadSettings('Give models by name, as objects that have `fit`: {"lfm": Lfm()}.')
    if taken := sorted(models.keys() & {BLEND, *RESERVED}):
        raise BadSettings(f'The name "{taken[0]}" is taken. Give the model another.')
    if not ratings.liked.any():
        raise BadData(
            f"Nobody likes anything: no rating reaches {ratings.scale.like_threshold:g}."
            " Lower the setting like_threshold, or set scale to the top rating."
        )


def _teaches(held: HoldOut) -> bool:
    """Whether enough is left to fit on. With a handful of ratings, the priors must do."""
    return len(held.past) >= 200 and held.past.likes.nnz >= 50 and bool(held.held.any())


def _tuned(
    models: Mapping[str, Model], held: HoldOut, users: Ints, last: Choices
) -> tuple[dict[str, Model], dict[str, Scorer | None]]:
    tuned, starts = dict(models), dict[str, Scorer | None]()
    for name, model in models.items():
        if isinstance(model, Lfm) and _teaches(held) and not (model.weight and model.penalty):
            most = MOST_CASES // len(held.moments)
            cases = [held.cases(moment, users, most) for moment in held.moments]
            with stage(f"Tuning {name}"), using(THREADS):  # a sample needs no cluster
                tuned[name], starts[name] = tune(model, held.past, cases, last.get(name))
    return tuned, starts


def _fit(
    models: Mapping[str, Model], ratings: Interactions, starts: Mapping[str, Scorer | None]
) -> Blend:
    scorers = {}
    for name, model in models.items():
        with stage(f"Fitting {name}"):
            scorers[name] = model.fit(ratings, starts.get(name))
    with stage("Fitting the small models"):
        baselines = fit_baselines(ratings)
        signals = fit_signals(ratings, scorers) if len(models) > 1 else {}
    return Blend({**scorers, **baselines, **signals}, tuple(models), baselines["popular"])


def _judge(
    trial: Blend, held: HoldOut, moment: str, learners: Ints, checkers: Ints, metrics: list[Metric]
) -> Verdict:
    """Learn the ranker on some users, and check it against its inputs on others."""
    sources = [name for name, scorer in trial.scorers.items() if getattr(scorer, "reason", True)]
    weights: Mapping[str, float] = {}
    if trial.name == BLEND:
        prior = ranker.prior(moment, trial.scorers, trial.models)
        examples = examples_for(trial, held.cases(moment, learners, MOST_CASES, draws=10))
        trial = replace(trial, weights=ranker.learn(examples, prior))
        # The check is over these weights. Those published learn from the other users too.
        others = np.setdiff1d(held.users(), learners, assume_unique=True)
        examples += examples_for(trial, held.cases(moment, others, MOST_CASES, draws=10))
        weights = ranker.learn(examples, prior)
        sources.append(BLEND)
    cases = held.cases(moment, checkers, MOST_CASES)
    if not len(cases):
        return Verdict(weights)

    lists = lists_for(trial, cases, sources, K)
    scores = {name: scores_of(items, cases) for name, items in lists.items()}
    ranking = sorted(scores, key=lambda name: -scores[name].mean())
    instead = None
    if BLEND in scores and clearly_better(scores[ranking[0]], scores[BLEND], errors=2.5):
        instead = ranking[0]
        lists[BLEND] = lists[instead]
    for name, items in lists.items():
        main = name in (BLEND, *trial.models, *BASELINES)
        figures = measure(name, moment, items, cases, held.past)
        metrics += [figure for figure in figures if main or figure.metric == "ndcg"]
    baselines = [name for name in ranking if name in BASELINES]
    return Verdict(weights, instead, baselines[0])


def _fallback(blend: Blend, baseline: str) -> ItemScores:
    """The popular list. All-time likes order the items that nobody has liked lately."""
    chosen, all_time = blend.scorers.get(baseline), blend.popular.scores
    if not isinstance(chosen, ItemScores) or chosen is blend.popular:
        return blend.popular
    return ItemScores(chosen.scores + np.float32(1e-3) * all_time / all_time.max())

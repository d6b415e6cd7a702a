"""From ratings to a blend that can be served: hold out, tune, fit, rank, check, fit the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from recsys.compute.arrays import Doubles
from recsys.compute.blocks import each_block
from recsys.compute.workers import THREADS, using
from recsys.content.encoder import with_encodings
from recsys.dataset.interactions import Interactions
from recsys.dataset.kinds import RATING
from recsys.errors import BadData, BadModel
from recsys.evaluation.holdout import HoldOut, hold_out
from recsys.evaluation.judging import examples_for, lists_for, scores_of
from recsys.evaluation.metrics import Metric, clearly_better, measure
from recsys.evaluation.tuning import tune
from recsys.models.contract import Input, Scorer, Tunable, Values
from recsys.models.popular import ItemScores
from recsys.models.reasons import REASONS
from recsys.progress import stage
from recsys.ranking.blend import AGAIN, BLEND, SERVED, Blend, FittedInput, ListSpec, main_vectors
from recsys.ranking.groups import Groups
from recsys.ranking.traits import Traits
from recsys.settings import Settings
from recsys.settings.lists import ListSettings
from recsys.training.choosing import Chosen
from recsys.training.weighting import carried_over, dialled, learn_weights, prior_again, prior_list

K = 10
MOST_CASES = 2000  # for each of tuning, the ranker and the check, at each moment
Choices = Mapping[str, Values]  # the tuned values, by the model's name
Starts = Mapping[str, Scorer | None]


@dataclass(frozen=True)
class Fitted:
    blend: Blend
    choices: Choices
    metrics: list[Metric]
    learned: ListSpec  # the served list before it is `shaped`


@dataclass(frozen=True)
class Rehearsal:
    """What is kept from training without the held-out ratings."""

    inputs: Chosen  # tuned
    starts: Starts = field(default_factory=dict)
    learned: Mapping[str, ListSpec] = field(default_factory=dict)
    popular: str = "popular"  # the baseline that predicts best
    metrics: list[Metric] = field(default_factory=list)


def fit_blend(
    ratings: Interactions, inputs: Chosen, settings: Settings, last_choices: Choices | None = None
) -> Fitted:
    check_trainable(ratings.with_guests)
    log = with_encodings(ratings.with_guests, settings).trusted()
    rehearsal, ratings = _rehearse(hold_out(log), inputs, settings, last_choices or {}), log.pairs
    final = _fit(rehearsal.inputs, ratings, rehearsal.starts)
    priors = _priors(final, inputs, settings)
    learned = {name: carried_over(rehearsal.learned.get(name), p) for name, p in priors.items()}
    final = replace(final, lists=learned | {SERVED: shaped(learned[SERVED], inputs, settings)})
    models = {name: each.model for name, each in rehearsal.inputs.items()}
    choices = {name: m.guess(ratings) for name, m in models.items() if isinstance(m, Tunable)}
    popular = _fallback(final, rehearsal.popular)
    final = replace(final, groups=Groups.of(ratings.catalogue, settings.max_per_group))
    return Fitted(replace(final, popular=popular), choices, rehearsal.metrics, learned[SERVED])


def shaped(learned: ListSpec, inputs: Chosen, settings: ListSettings) -> ListSpec:
    """A list to serve, as the settings want it."""
    return dialled(learned, inputs, settings.blend.trending)


def check_trainable(ratings: Interactions) -> None:
    if ratings.pairs.liked.any():
        return
    if ratings.log.kinds is not None and not (ratings.log.kinds == RATING).any():
        raise BadData(
            "Nobody likes anything: the events hold no purchase that was kept, and no like. Check"
            " their kinds, and events.kinds."
        )
    raise BadData(
        f"Nobody likes anything: no rating reaches {ratings.scale.like_threshold:g}."
        " Lower the setting like_threshold, or set scale to the top rating."
    )


def _rehearse(held: HoldOut, inputs: Chosen, settings: Settings, last: Choices) -> Rehearsal:
    # With a handful of ratings, too little is left to fit on, and the priors must do.
    if not 200 <= len(held.past) < len(held.ratings) or held.past.pairs.likes.nnz < 50:
        return Rehearsal(inputs)
    inputs, starts = _tuned(inputs, held, settings.repeats, last)
    blended = sum(each.role == "model" for each in inputs.values()) > 1
    tried = {name: each for name, each in inputs.items() if blended or not each.places_items}
    trial = _fit(tried, held.past.pairs, starts)
    with stage("Checking on held-out data"), using(THREADS):
        rehearsal = _judge(trial, inputs, held, settings)
    return replace(rehearsal, starts={name: trial.inputs[name].scorer for name in trial.models})


def _tuned(inputs: Chosen, held: HoldOut, repeats: bool, last: Choices) -> tuple[Chosen, Starts]:
    tuned, starts = dict(inputs), dict[str, Scorer | None]()
    for name, each in inputs.items():
        if isinstance(each.model, Tunable) and any(each.model.moves(held.past.pairs)):
            most = MOST_CASES // len(held.moments)
            cases = [
                held.cases(moment, held.users(moment, [0]), most, 1, repeats)
                for moment in held.moments
            ]
            with stage(f"Tuning {name}"), using(THREADS):  # a sample needs no cluster
                model, starts[name] = tune(each.model, held.past.pairs, cases, last.get(name))
            tuned[name] = replace(each, model=model)
    return tuned, starts


def _fit(inputs: Chosen, ratings: Interactions, starts: Starts) -> Blend:
    """A chosen model is always fitted. Any other input stands aside without what it needs."""
    models, scorers = [n for n, each in inputs.items() if each.role == "model"], {}
    for name in models:
        with stage(f"Fitting {name}"):
            scorers[name] = inputs[name].model.fit(ratings, starts.get(name))
    with stage("Fitting the small models"):
        scorers |= _fit_small(inputs, ratings, scorers)
        traits = Traits.of(ratings) if ratings.timed and len(models) > 1 else None
    fitted = {name: _fitted(name, inputs[name], scorer) for name, scorer in scorers.items()}
    return Blend(fitted, tuple(models), cast(ItemScores, scorers["popular"]), {}, traits)


def _fit_small(
    inputs: Chosen, ratings: Interactions, models: Mapping[str, Scorer]
) -> dict[str, Scorer]:
    """Side by side, since few can use several threads. One that builds on another waits for it."""
    scorers, vectors = dict(models), main_vectors(models)
    _ = ratings.like_counts, ratings.timed and ratings.clock  # once, for all that share them

    def fit(name: str) -> None:
        each = inputs[name]
        base = next((scorers[n] for n in [*scorers] if inputs[n].name == each.builds_on), None)
        if each.needs(ratings) and (base or not each.builds_on):
            scorers[name] = each.model.fit(ratings, vectors if each.places_items else base)

    small = [name for name in inputs if name not in models]
    small.sort(key=lambda n: (not inputs[n].places_items, not inputs[n].personal))  # slowest first
    each_block(fit, [name for name in small if not inputs[name].builds_on])
    each_block(fit, [name for name in small if inputs[name].builds_on])
    return {name: scorers[name] for name in inputs if name in scorers}


def _fitted(name: str, declared: Input, scorer: Scorer) -> FittedInput:
    fitted = FittedInput(
        scorer, declared.reason, declared.personal, declared.repels, declared.own_list
    )
    if fitted.reason not in (None, *REASONS):
        raise BadModel(
            f'Model "{name}" has the reason {fitted.reason!r}. Use one of {", ".join(REASONS)}.'
        )
    return fitted


def _priors(blend: Blend, inputs: Chosen, settings: Settings) -> dict[str, ListSpec]:
    again = prior_again(blend, inputs)
    return {SERVED: prior_list(blend, inputs, settings.repeats)} | ({AGAIN: again} if again else {})


def _learn(
    trial: Blend,
    prior: ListSpec,
    inputs: Chosen,
    held: HoldOut,
    moments: Sequence[str],
    repeats: bool,
) -> tuple[ListSpec, ListSpec]:
    """From two thirds of the users, to be checked on the rest; and from all, to be published."""
    taught, more = {}, {}
    for moment in moments:
        shares = (
            (held.users(moment, [0, 1]), MOST_CASES),
            (held.users(moment, [2]), MOST_CASES // 2),
        )
        taught[moment], rest = (
            examples_for(trial, prior, held.cases(moment, some, most, 10, repeats))
            for some, most in shares
        )
        more[moment] = taught[moment] + rest
    return learn_weights(prior, inputs, taught), learn_weights(prior, inputs, more)


def _judge(trial: Blend, inputs: Chosen, held: HoldOut, settings: Settings) -> Rehearsal:
    priors, repeats, learned = _priors(trial, inputs, settings), settings.repeats, {}
    names = [
        n for n, each in trial.inputs.items() if each.reason and (repeats or not inputs[n].repeats)
    ]
    if AGAIN in priors:
        learned[AGAIN] = _learn(trial, priors[AGAIN], inputs, held, held.moments[:2], True)[1]
    if trial.name == BLEND:
        # A case of taste holds out whole pairs, so it would teach that nothing is bought again.
        moments = held.moments[:2] if repeats and held.ratings.kinds is not None else held.moments
        checked, learned[SERVED] = _learn(trial, priors[SERVED], inputs, held, moments, repeats)
        trial = trial.with_list(BLEND, shaped(checked, inputs, settings))
        names.append(BLEND)

    cases = {m: held.cases(m, held.users(m, [2]), MOST_CASES, 1, repeats) for m in held.moments}
    cases = {moment: own for moment, own in cases.items() if len(own)}
    lists = {moment: lists_for(trial, own, names, K) for moment, own in cases.items()}
    scores = {m: {n: scores_of(lists[m][n], own) for n in names} for m, own in cases.items()}
    personal = [name for name in names if name != BLEND and inputs[name].personal]
    if BLEND in names and (better := _better_than_the_blend(personal, scores)):
        learned[SERVED] = ListSpec({better: 1.0})
        lists = {moment: own | {BLEND: own[better]} for moment, own in lists.items()}
    metrics = [
        figure
        for moment, own in cases.items()
        for name, items in lists[moment].items()
        for figure in measure(name, moment, items, own, held.past.pairs)
        if name == BLEND or inputs[name].role != "signal" or figure.metric == "ndcg"
    ]
    first = scores.get(held.moments[0], {})
    baselines = [name for name in first if name != BLEND and inputs[name].role == "baseline"]
    popular = max(baselines, key=lambda name: first[name].mean(), default="popular")
    return Rehearsal(inputs, {}, learned, popular, metrics)


def _better_than_the_blend(
    personal: Sequence[str], scores: Mapping[str, Mapping[str, Doubles]]
) -> str | None:
    """The best personal input that is no worse at any moment, and clearly better in all."""
    for name in sorted(personal, key=lambda n: -sum(at[n].mean() for at in scores.values())):
        pairs = [(at[name], at[BLEND]) for at in scores.values()]
        if pairs and all(own.mean() >= blend.mean() for own, blend in pairs):
            own, blend = map(np.concatenate, zip(*pairs, strict=True))
            if clearly_better(own, blend, errors=2.5):
                return name
    return None


def _fallback(blend: Blend, baseline: str) -> ItemScores:
    """The popular list. All-time likes order the items that nobody has liked lately."""
    if baseline == "popular" or baseline not in blend.inputs:
        return blend.popular
    chosen, all_time = cast(ItemScores, blend.inputs[baseline].scorer), blend.popular.scores
    return ItemScores(chosen.scores + np.float32(1e-3) * all_time / all_time.max())

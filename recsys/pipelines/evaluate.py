"""`evaluate`: models beside the baselines, on ratings that none of them has seen."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict

import pandas as pd

from recsys.compute.arrays import Ints
from recsys.compute.blocks import threads
from recsys.content.encoder import encoder_of, with_encodings
from recsys.data.reading import Rows
from recsys.dataset.interactions import Interactions
from recsys.db.store import open_store
from recsys.errors import BadData, BadSettings
from recsys.evaluation.holdout import Cases, Split, hold_out
from recsys.evaluation.judging import lists_for, scores_of
from recsys.evaluation.metrics import Metric, measure, standard_error
from recsys.models.contract import Model
from recsys.pipelines.intake.given import as_interactions
from recsys.progress import Timings, stage, watching
from recsys.publish.run_data import read_run_data
from recsys.ranking.blend import BLEND, SERVED, Blend, alone
from recsys.settings import Settings
from recsys.training.choosing import Chosen, choose_inputs, configured
from recsys.training.fitting import K, check_trainable, fit_blend

MOST_USERS = 10_000
LIKES_APART = 1_000_000  # the sample for a model that is compared although it was not named


def evaluate(
    ratings: Rows | None = None,
    models: Mapping[str, Model] | None = None,
    *,
    split: Split | None = None,
    k: int = K,
    events: Rows | None = None,
    items: Rows | None = None,
    settings: Settings | None = None,
) -> pd.DataFrame:
    """A row for each model, split and metric, as in `run_metrics`. Nothing is stored.

    Without `ratings` or `events`, the database's. Without `split`, by time if there are times.
    """
    settings = settings or Settings()
    if split not in (None, "time", "random") or not 1 <= k <= 1000:
        raise BadSettings("The split must be time or random, and k from 1 to 1000.")
    every_model = not models and "models" not in settings.model_fields_set
    inputs = choose_inputs(settings, models)
    known_inputs = configured(settings).items() if every_model else ()
    apart = {
        name: each
        for name, each in known_inputs
        if each.role == "model" and not each.slow and name not in inputs
    }
    with threads(settings.threads):
        stored = None
        if ratings is None and events is None and items is None:
            with open_store(settings) as store:
                known = read_run_data(store, inputs).ratings
                if encoder_of(settings):
                    stored = store.read(lambda tx: tx.encodings.read())
        else:
            known = as_interactions(ratings, settings, items, events)
        known = with_encodings(known.with_guests, settings, stored)
        check_trainable(known)
        metrics = _compare(known, inputs, apart, split, k, settings)
    return pd.DataFrame([asdict(metric) for metric in metrics])


def _compare(
    ratings: Interactions,
    inputs: Chosen,
    apart: Chosen,
    split: Split | None,
    k: int,
    settings: Settings,
) -> list[Metric]:
    """The whole of training runs on the past, its own hold-out too. The models in `apart` are
    only compared, and join no blend."""
    held = hold_out(ratings.trusted(), split)
    cases = {
        moment: held.cases(moment, held.users(moment), MOST_USERS, 1, settings.repeats)
        for moment in held.moments
    }
    if not any(map(len, cases.values())) or not held.past.liked.any():
        raise BadData(
            "Too little to evaluate: no user has both a history and a held-out like or purchase."
            + (" Try --split random." if held.split == "time" else "")
        )
    past = held.past if held.split == "time" else held.past.without_times()
    without = {name: _blend(past, rest, settings) for name, rest in _without_slow(inputs, settings)}
    with watching(timings := Timings()):
        blend = _blend(past, inputs, settings)
    past = past.pairs
    some = past.sample_users(LIKES_APART)
    others = {name: each.model.fit(some, None) for name, each in apart.items() if each.needs(some)}
    names = [BLEND] * (blend.name == BLEND) + [
        n for n in blend.inputs if inputs[n].role != "signal"
    ]
    metrics = []
    with stage("Scoring held-out users"):
        for moment, own in cases.items():
            if not len(own):
                continue
            lists = lists_for(blend, own, names, k)
            for name, scorer in others.items():
                lists |= lists_for(alone(name, scorer, blend.popular), own, [name], k)
            for name, rest in without.items():
                lists[f"without {name}"] = items = lists_for(rest, own, [BLEND], k)[BLEND]
                seconds = timings.seconds[f"Fitting {name}"]
                metrics += _worth(name, moment, lists[BLEND], items, own, seconds)
            for name, items in lists.items():
                metrics += measure(name, moment, items, own, past)
    return metrics


def _blend(past: Interactions, inputs: Chosen, settings: Settings) -> Blend:
    """A trained blend, whose served list is also named BLEND."""
    blend = fit_blend(past, inputs, settings).blend
    return blend.with_list(BLEND, blend.lists[SERVED])


def _without_slow(inputs: Chosen, settings: Settings) -> Iterator[tuple[str, Chosen]]:
    """Each slow model that has company, and the inputs of a run without it."""
    models = {name: each.model for name, each in inputs.items() if each.role == "model"}
    for name in models:
        if inputs[name].slow and len(models) > 1:
            yield name, choose_inputs(settings, {n: m for n, m in models.items() if n != name})


def _worth(
    model: str, split: str, items: Ints, without: Ints, cases: Cases, seconds: float
) -> list[Metric]:
    """What a model adds. The gain is taken user by user, so its error is below either list's."""
    gains, k = scores_of(items, cases) - scores_of(without, cases), items.shape[1]
    return [
        Metric(model, split, "gain", k, float(gains.mean()), standard_error(gains), len(cases)),
        Metric(model, split, "seconds", k, seconds, None, len(cases)),
    ]

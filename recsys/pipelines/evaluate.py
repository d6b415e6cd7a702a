"""`evaluate`: models beside the baselines, on ratings that none of them has seen."""

from collections.abc import Mapping
from dataclasses import asdict, replace

import pandas as pd

from recsys.compute.blocks import threads
from recsys.dataset.interactions import Interactions
from recsys.db.store import open_store
from recsys.errors import BadData, BadSettings
from recsys.evaluation.holdout import Split, hold_out
from recsys.evaluation.judging import lists_for
from recsys.evaluation.metrics import Metric, measure
from recsys.models.contract import Model
from recsys.models.lfm_sgd import has_samples
from recsys.models.sources import BASELINES, model_named
from recsys.pipelines.in_memory import as_interactions
from recsys.pipelines.intake.reading import Rows
from recsys.progress import stage
from recsys.publish.run_data import read_inputs
from recsys.ranking.blend import BLEND
from recsys.settings import Settings
from recsys.training.fitting import K, check_trainable, fit_blends

MOST_USERS = 10_000


def evaluate(
    ratings: Rows | None = None,
    models: Mapping[str, Model] | None = None,
    *,
    split: Split | None = None,
    k: int = K,
    settings: Settings | None = None,
) -> pd.DataFrame:
    """A row for each model, split and metric, as in `run_metrics`. Nothing is stored.

    Without `ratings`, those of the database. Without `split`, by time if there are times.
    """
    settings = settings or Settings()
    if split not in (None, "time", "random") or not 1 <= k <= 1000:
        raise BadSettings("The split must be time or random, and k from 1 to 1000.")
    every_model = not models and "models" not in settings.model_fields_set
    models = models or {name: model_named(name, settings) for name in settings.models}
    with threads(settings.threads):
        if ratings is None:
            with open_store(settings) as store:
                known = read_inputs(store).ratings
        else:
            known = as_interactions(ratings, settings)
        check_trainable(known, models)
        apart = {"lfm-sgd": model_named("lfm-sgd", settings)} if every_model else {}
        metrics = _compare(known, models, apart, split, k)
    return pd.DataFrame([asdict(metric) for metric in metrics])


def _compare(
    ratings: Interactions,
    models: Mapping[str, Model],
    apart: Mapping[str, Model],
    split: Split | None,
    k: int,
) -> list[Metric]:
    """The whole of training runs on the past, its own hold-out too. `apart` join no blend."""
    held = hold_out(ratings, split)
    cases = {moment: held.cases(moment, held.users(), MOST_USERS) for moment in held.moments}
    if not any(map(len, cases.values())) or not held.past.liked.any():
        raise BadData(
            "Too few ratings to evaluate: no user has both earlier ratings and a held-out like."
            + (" Try --split random." if held.split == "time" else "")
        )
    past = held.past if held.split == "time" else held.past.without_times()
    fitted = fit_blends(past, models)
    others = {name: model.fit(past, None) for name, model in apart.items() if has_samples(past)}
    metrics = []
    with stage("Scoring held-out users"):
        for moment, own in cases.items():
            if not len(own):
                continue
            blend = fitted.fresh if moment == "fresh" else fitted.nightly
            names = [BLEND] * (blend.name == BLEND) + [*blend.models]
            lists = lists_for(blend, own, names + [b for b in BASELINES if b in blend.scorers], k)
            for name, scorer in others.items():
                alone = replace(blend, scorers={name: scorer}, models=(name,), instead=None)
                lists |= lists_for(alone, own, [name], k)
            for name, items in lists.items():
                metrics += measure(name, moment, items, own, past)
    return metrics

"""`train`, the nightly job: read, fit, check, write, publish."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from recsys.compute.blocks import threads
from recsys.compute.cluster import on_cluster
from recsys.dataset.interactions import Interactions
from recsys.db.leases import Lease, leased
from recsys.db.store import open_store
from recsys.db.transaction import Transaction
from recsys.errors import Rejected
from recsys.evaluation import gate
from recsys.evaluation.metrics import Metric, variety
from recsys.models.contract import Model
from recsys.models.sources import model_named
from recsys.pipelines.history import Run, describe
from recsys.pipelines.run.serving import Serving, scrub
from recsys.progress import Timings
from recsys.publish.open_run import open_run
from recsys.publish.refreshing import refresh_changed
from recsys.publish.run_data import Inputs, read_inputs
from recsys.publish.writing import write_results
from recsys.ranking.blend import recommend
from recsys.settings import Settings
from recsys.training.fitting import Fitted, K, fit_blends

log = logging.getLogger("recsys")
USERS_SAMPLED = 2000  # for the variety of the lists


def train(
    settings: Settings, models: Mapping[str, Model] | None = None, *, force: bool = False
) -> Run:
    """`models` stand in for the setting of that name. `force` publishes whatever the gate says."""
    models = models or {name: model_named(name, settings) for name in settings.models}
    to_mirror = False
    if settings.source:
        from recsys.pipelines import mirror

        to_mirror = not mirror.create_schema(settings)
    with open_store(settings) as store, leased(store, "train") as lease, threads(settings.threads):
        with open_run(lease, force) as (run_id, timings), on_cluster(settings.cluster):
            if to_mirror:
                mirror.before_train(lease, force)
            recent, choices = store.read(_recent_runs)
            data = read_inputs(store)
            counts = _counts(data.ratings)
            lease.write(lambda tx: tx.runs.note(run_id, **counts))
            _pass_gate(gate.shrank(len(data.ratings), recent), force)

            fitted = fit_blends(data.ratings, models, choices)
            outcome = _outcome(fitted, data)
            _note_outcome(lease, run_id, fitted, outcome)
            _pass_gate(gate.objection(outcome, recent), force)

            serving = _serving(fitted, data, settings)
            write_results(lease, run_id, serving, data)
            refresh_changed(lease, run_id, serving, data.forgotten)
            store.write(lambda tx: _publish(lease, tx, run_id, data, timings))
        return store.read(lambda tx: describe(tx, run_id))


def _recent_runs(tx: Transaction) -> tuple[list[gate.Outcome], dict[str, tuple[float, float]]]:
    """What the gate compares with, and the live run's tuned values."""
    recent = tx.runs.comparable(gate.RUNS_COMPARED)
    outcomes = [
        gate.Outcome(
            run.served_model,
            run.ratings,
            run.variety,
            [Metric(**row) for row in tx.runs.metrics_of(run.run_id)],
        )
        for run in recent
    ]
    tuned = recent[0].learned["tuned"] if recent else {}
    return outcomes, {name: (v["weight"], v["penalty"]) for name, v in tuned.items()}


def _counts(ratings: Interactions) -> dict[str, Any]:
    likes = int(np.count_nonzero(ratings.liked))
    return {
        "ratings": len(ratings),
        "likes": likes,
        "users": ratings.shape[0],
        "items": ratings.shape[1],
    }


def _outcome(fitted: Fitted, data: Inputs) -> gate.Outcome:
    sample = data.ratings.rows(slice(None, None, -(-data.ratings.shape[0] // USERS_SAMPLED)))
    tops = recommend(fitted.nightly, sample, data.exclusions, K, lambda block: block.served.items)
    return gate.Outcome(
        fitted.nightly.name, len(data.ratings), variety(np.vstack(list(tops))), fitted.metrics
    )


def _pass_gate(objection: str | None, force: bool) -> None:
    if objection and force:
        log.info("Forced past the gate: %s.", objection)
    elif objection:
        raise Rejected(
            f"The run was not published: {objection}. The last good run stays live. If this change"
            " is meant to last, run `recsys train --force` once; later runs are compared with that."
        )


def _note_outcome(lease: Lease, run_id: int, fitted: Fitted, outcome: gate.Outcome) -> None:
    learned = {
        "tuned": {name: {"weight": w, "penalty": p} for name, (w, p) in fitted.choices.items()},
        **{
            moment: {"weights": blend.weights, "served_instead": blend.instead}
            for moment, blend in (("nightly", fitted.nightly), ("fresh", fitted.fresh))
            if len(blend.models) > 1
        },
    }
    metrics = [asdict(metric) for metric in fitted.metrics]
    facts = {"served_model": outcome.model, "variety": outcome.variety, "learned": learned}
    lease.write(lambda tx: tx.runs.note(run_id, metrics, **facts))


def _serving(fitted: Fitted, data: Inputs, settings: Settings) -> Serving:
    ratings = data.ratings
    return Serving(
        items=ratings.items,
        scale=ratings.scale,
        nightly=fitted.nightly,
        fresh=fitted.fresh,
        newest=min(int(ratings.times.max()), data.read_at),
        blocked=data.exclusions.blocked,
        top_n=settings.top_n,
        similar_n=settings.similar_n,
        repeats=settings.repeats,
    )


def _publish(lease: Lease, tx: Transaction, run_id: int, data: Inputs, timings: Timings) -> None:
    tx.erasure.honour_tombstones(run_id, data.forgotten, scrub)
    if tx.runs.find(run_id).status == "published":  # an earlier attempt did commit
        return
    lease.confirm(tx)
    tx.state.set_scale(data.settled)
    tx.runs.end(run_id, "published", stages=timings.seconds)
    tx.runs.serve(run_id)

"""`train`, the nightly job: read, fit, check, write, publish."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from recsys.compute.blocks import threads
from recsys.compute.cluster import on_cluster
from recsys.db.leases import Lease, leased
from recsys.db.runs import Record
from recsys.db.store import open_store
from recsys.db.transaction import Transaction
from recsys.errors import Rejected
from recsys.evaluation import gate
from recsys.evaluation.metrics import Metric, of_published
from recsys.models.contract import Model
from recsys.pipelines.history import Run, describe
from recsys.progress import Timings
from recsys.publish import experimenting
from recsys.publish.encoding import encoded
from recsys.publish.open_run import open_run, removing_old_runs
from recsys.publish.refreshing import refresh_changed
from recsys.publish.run_data import RunData, read_run_data
from recsys.publish.writing import write_results
from recsys.ranking.blend import SERVED
from recsys.ranking.recommending import recommend
from recsys.ranking.request import Request
from recsys.sessions.learning import FittedLinks, fit_links
from recsys.settings import Settings
from recsys.training.choosing import Chosen, choose_inputs
from recsys.training.classes import allow
from recsys.training.fitting import Choices, Fitted, K, fit_blend
from recsys.training.trained import SPARE, Trained, without_users
from recsys.training.variants import check_variants, with_variants

log = logging.getLogger("recsys")
USERS_SAMPLED = 2000  # for the figures about the published lists


def train(
    settings: Settings, models: Mapping[str, Model] | None = None, *, force: bool = False
) -> Run:
    """`models` stand in for the setting of that name. `force` publishes whatever the gate says."""
    inputs = choose_inputs(settings, models)
    check_variants(settings, inputs)
    allow(models.values() if models else ())
    to_mirror = False
    if settings.source:
        from recsys.pipelines import mirror

        to_mirror = not mirror.create_schema(settings)
    with open_store(settings) as store, leased(store, "train") as lease, threads(settings.threads):
        with open_run(lease, force) as (run_id, timings), on_cluster(settings.cluster):
            store.read(experimenting.check_name)
            if to_mirror:
                mirror.before_train(lease, force)
            recent, refused, choices = store.read(_recent_runs)
            data = read_run_data(store, inputs)
            counts = _counts(data)
            lease.write(lambda tx: tx.runs.note(run_id, **counts))
            _pass_gate(gate.shrank(counts["ratings"], recent), force)
            results = experimenting.measure(lease, run_id, data.ratings)

            with removing_old_runs(store):
                fitted = fit_blend(encoded(lease, data.ratings), inputs, settings, choices)
                links = fit_links(data.ratings, fitted.blend.name)
                outcome = _outcome(fitted, links, data, settings.top_n)
            _note_outcome(lease, run_id, fitted, links, outcome)
            _pass_gate(gate.objection(outcome, recent, refused), force)

            trained = _trained(fitted, inputs, data, settings)
            write_results(lease, run_id, trained, links, data)
            refresh_changed(lease, run_id, trained, data.forgotten, data.unplaced)
            store.write(lambda tx: _publish(lease, tx, run_id, data, results, timings))
        return store.read(lambda tx: describe(tx, run_id))


def _recent_runs(tx: Transaction) -> tuple[list[gate.Outcome], gate.Outcome | None, Choices]:
    """What the gate compares with, a run that has failed since, and the live run's tuned values."""

    def outcome(run: Record) -> gate.Outcome:
        metrics = [Metric(**row) for row in tx.runs.metrics_of(run.run_id)]
        return gate.Outcome(run.served_model, run.ratings, metrics)

    recent, failed = tx.runs.comparable(gate.RUNS_COMPARED), tx.runs.last_failure()
    refused = outcome(failed) if failed and failed.run_id > tx.runs.last_success() else None
    return [*map(outcome, recent)], refused, recent[0].learned["tuned"] if recent else {}


def _counts(data: RunData) -> dict[str, Any]:
    """An event counts as a rating."""
    ratings = data.ratings
    return {
        "ratings": sum(map(len, ratings.and_guests)),
        "likes": int(np.count_nonzero(ratings.with_guests.pairs.liked)),
        "users": ratings.shape[0],
        "items": ratings.shape[1] + len(data.unplaced),
    }


def _outcome(fitted: Fitted, links: FittedLinks | None, data: RunData, top_n: int) -> gate.Outcome:
    known = data.ratings.with_guests
    sample = known.rows(slice(None, None, -(-known.shape[0] // USERS_SAMPLED)))
    request = Request(sample, data.exclusions)
    n = top_n + SPARE  # so that the candidates are those of the run
    tops = recommend(
        fitted.blend, request, n, lambda block: block.served(SERVED).items[:, : min(K, top_n)]
    )
    published = of_published(fitted.blend.name, np.vstack(list(tops)))
    metrics = fitted.metrics + (links.metrics if links else []) + published
    return gate.Outcome(fitted.blend.name, _counts(data)["ratings"], metrics)


def _pass_gate(objection: str | None, force: bool) -> None:
    if objection and force:
        log.info("Forced past the gate: %s.", objection)
    elif objection:
        raise Rejected(
            f"The run was not published: {objection}. The last good run stays live. If this change"
            " is meant to last, run `recsys train --force` once; later runs are compared with that."
        )


def _note_outcome(
    lease: Lease, run_id: int, fitted: Fitted, links: FittedLinks | None, outcome: gate.Outcome
) -> None:
    served = fitted.blend.lists[SERVED]
    learned: dict[str, Any] = {
        "tuned": fitted.choices,
        "weights": served.weights,
        "shifts": served.shifts,
    }
    if links:
        learned["links"] = links.weights
    metrics = [asdict(metric) for metric in outcome.metrics]
    facts = {"served_model": outcome.model, "learned": learned}
    lease.write(lambda tx: tx.runs.note(run_id, metrics, **facts))


def _trained(fitted: Fitted, inputs: Chosen, data: RunData, settings: Settings) -> Trained:
    ratings = data.ratings
    blend, variants = with_variants(fitted, inputs, settings)
    return Trained(
        items=ratings.items,
        top=ratings.scale.top,
        like_threshold=ratings.scale.like_threshold,
        blend=blend,
        variants=variants,
        blocked=data.exclusions.blocked,
        top_n=settings.top_n,
        similar_n=settings.similar_n,
        repeats=settings.repeats,
        browsing=ratings.browsing,
        with_guests=ratings.with_guests is not ratings,
    )


def _publish(
    lease: Lease,
    tx: Transaction,
    run_id: int,
    data: RunData,
    results: experimenting.Results,
    timings: Timings,
) -> None:
    tx.erasure.honour_tombstones(
        run_id, data.forgotten, partial(without_users, lease.store.settings)
    )
    if tx.runs.find(run_id).status == "published":  # an earlier attempt did commit
        return
    lease.confirm(tx)
    tx.state.set_scale(data.settled)
    tx.runs.end(run_id, "published", stages=timings.seconds)
    experimenting.conclude(tx, results)
    tx.runs.serve(run_id)
